// Something that a control plane needs done on one host, and waits for.
import { setTimeout as sleep } from "node:timers/promises";
import type { ChangeOutcome } from "../api/review.js";
import { toFailure as failureOf, HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { addMs } from "../domain/time.js";
import { toRow } from "./database/rows.js";
import type { HostRequest, HostRequestOutcome } from "./records.js";
import type { Store } from "./store.js";

const POLL_MS = 100;

/** Undefined if no worker took it, and then none ever will. */
export async function sendHostRequest(
  store: Store,
  hostId: string,
  payload: HostRequest,
): Promise<ChangeOutcome | undefined> {
  const id = await store.write(async ({ db, now, newId }) => {
    // Those of a control plane that died while it waited.
    await db
      .deleteFrom("errands")
      .where("createdAt", "<", addMs(now, -2 * LIMITS.fleet.discardFinishMs))
      .execute();
    const request = { id: newId("msg"), hostId, createdAt: now, takenAt: null, payload, outcome: null };
    await db.insertInto("errands").values(toRow(request)).execute();
    return request.id;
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
    const request = await store.db.selectFrom("errands").selectAll().where("id", "=", id).executeTakeFirstOrThrow();
    if (request.outcome) {
      await remove({ onlyUntaken: false });
      if ("result" in request.outcome) return request.outcome.result;
      throw new HoldfastError(request.outcome.error.code, request.outcome.error.message);
    }
    const isOverdue = request.takenAt === null && performance.now() - startedAt > LIMITS.fleet.discardStartMs;
    if (isOverdue && (await remove({ onlyUntaken: true }))) return undefined;
  }
  throw new HoldfastError(
    "unreachable",
    "The session's host took the request and has not answered; send it again, which is safe.",
  );
}

/** Does this host's requests, each at most once. */
export async function runHostRequests(
  store: Store,
  hostId: string,
  run: (request: HostRequest) => Promise<ChangeOutcome>,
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
    const outcome: HostRequestOutcome = await run(payload).then(
      (result) => ({ result }),
      (error: unknown) => ({ error: failureOf(error) }),
    );
    await store.write(({ db }) => db.updateTable("errands").set(toRow({ outcome })).where("id", "=", id).execute());
  }
}
