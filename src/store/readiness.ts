import { HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import type { Store } from "./store.js";

/** A read waits out a restart of the database, and a probe must not. Probes share the one read that is waiting. */
export function storeProbe({ db }: Store): () => Promise<void> {
  let reading: Promise<unknown> | undefined;
  return () =>
    new Promise((resolve, reject) => {
      const refuse = (cause?: unknown): void =>
        reject(new HoldfastError("store_busy", "The store does not answer; check the database.", { cause }));
      const timer = setTimeout(refuse, LIMITS.operations.readinessMs);
      reading ??= db
        .selectFrom("orgs")
        .select("id")
        .limit(1)
        .execute()
        .finally(() => {
          reading = undefined;
        });
      reading.then(() => resolve(), refuse).finally(() => clearTimeout(timer));
    });
}
