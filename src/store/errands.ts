// Something that a control plane needs done on one host, and waits for.
import { setTimeout as sleep } from "node:timers/promises";
import type { ChangeOutcome } from "../api/review.js";
import { failureOf, HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { addMs } from "../domain/time.js";
import { toRow } from "./rows.js";
import type { Store } from "./store.js";
import type { Errand, ErrandOutcome } from "./tables.js";

const POLL_MS = 100;

/** Undefined if no worker took it, and then none ever will. */
export async function sendErrand(store: Store, hostId: string, payload: Errand): Promise<ChangeOutcome | undefined> {
  const id = await store.write(async ({ db, now, newId }) => {
    // Those of a control plane that died while it waited.
    await db
      .deleteFrom("errands")
      .where("createdAt", "<", addMs(now, -2 * LIMITS.fleet.discardFinishMs))
      .execute();
    const errand = { id: newId("msg"), hostId, createdAt: now, takenAt: null, payload, outcome: null };
    await db.insertInto("errands").values(toRow(errand)).execute();
    return errand.id;
  });
  const remove = ({ onlyUntaken }: { onlyUntaken: boolean }) =>
    store.write(({ db }) => {
      const own = db.deleteFrom("errands").where("id", "=", id);
      return (onlyUntaken ? own.where("takenAt", "is", null) : own).returning("id").executeTakeFirst();
    });

  for (
    const startedAt = performance.now();
    performance.now() - startedAt < LIMITS.fleet.discardFinishMs;
    await sleep(POLL_MS)
  ) {
    const errand = await store.db.selectFrom("errands").selectAll().where("id", "=", id).executeTakeFirstOrThrow();
    if (errand.outcome) {
      await remove({ onlyUntaken: false });
      if ("result" in errand.outcome) return errand.outcome.result;
      throw new HoldfastError(errand.outcome.error.code, errand.outcome.error.message);
    }
    const isOverdue = errand.takenAt === null && performance.now() - startedAt > LIMITS.fleet.discardStartMs;
    if (isOverdue && (await remove({ onlyUntaken: true }))) return undefined;
  }
  throw new HoldfastError(
    "unreachable",
    "The session's host took the request and has not answered; send it again, which is safe.",
  );
}

/** Does this host's errands, each at most once. */
export async function runErrands(
  store: Store,
  hostId: string,
  run: (errand: Errand) => Promise<ChangeOutcome>,
): Promise<void> {
  const waiting = store.db
    .selectFrom("errands")
    .select(["id", "payload"])
    .where("hostId", "=", hostId)
    .where("takenAt", "is", null)
    .where("createdAt", ">", addMs(store.now(), -LIMITS.fleet.discardFinishMs));
  for (const { id, payload } of await waiting.execute()) {
    const taken = await store.write(({ db, now }) =>
      db
        .updateTable("errands")
        .set({ takenAt: now })
        .where("id", "=", id)
        .where("takenAt", "is", null)
        .returning("id")
        .executeTakeFirst(),
    );
    if (!taken) continue;
    const outcome: ErrandOutcome = await run(payload).then(
      (result) => ({ result }),
      (error: unknown) => ({ error: failureOf(error) }),
    );
    await store.write(({ db }) => db.updateTable("errands").set(toRow({ outcome })).where("id", "=", id).execute());
  }
}
