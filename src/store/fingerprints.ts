// A process with another key, or other blob storage, would work until the day that it met another's session.
import { randomUUID } from "node:crypto";
import { HoldfastError } from "../domain/errors.js";
import type { Store } from "./store.js";

const MARKS = "marks";

/** The first process to use the database decides. */
async function agreed(store: Store, name: string, propose: () => Promise<string>): Promise<string> {
  const query = store.db.selectFrom("fingerprints").select("fingerprint").where("name", "=", name);
  const known = await query.executeTakeFirst();
  if (known) return known.fingerprint;
  const row = { name, fingerprint: await propose() };
  await store.write((tx) =>
    tx.db
      .insertInto("fingerprints")
      .values(row)
      .onConflict((conflict) => conflict.doNothing())
      .execute(),
  );
  return (await query.executeTakeFirstOrThrow()).fingerprint;
}

/** Refuses a process that does not share the secret key and the blobs of those that came before it. */
export async function checkFingerprints(store: Store): Promise<void> {
  const sealed = await agreed(store, "secret_key", async () => store.vault.seal({}, "fingerprint"));
  try {
    store.vault.open(sealed, "fingerprint");
  } catch {
    const message =
      "This database is used with another secret key; give every process the same HOLDFAST_SECRET_KEY (if the first had none, its key is secret.key in its home).";
    throw new HoldfastError("invalid_config", message);
  }

  const mark = await agreed(store, "blobs", async () => {
    const key = `${MARKS}/${randomUUID()}`;
    await store.blobs.put(key, ["holdfast"]);
    return key;
  });
  if (await store.blobs.read(mark, 0, 1)) return;
  const message = "This database's blobs are kept elsewhere; give every process the same HOLDFAST_BLOB_URL.";
  throw new HoldfastError("invalid_config", message);
}
