// Something that a control plane needs done on one host, and waits for.

import { setTimeout as sleep } from "node:timers/promises";
import type { ChangeOutcome } from "../api/review.js";
import { HoldfastError, toFailure } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { addMs } from "../domain/time.js";
import { insertRow, rows } from "./database/rows.js";
import type { HostRequest, HostRequestOutcome } from "./records.js";
import type { Store } from "./store.js";

const POLL_MS = 100;

/** Undefined if no worker took it, and then none ever will. */
export async function sendHostRequest(store: Store, hostId: string, payload: HostRequest) {
  const finishMs = LIMITS.fleet.discardFinishMs;
  const id = await store.write(async (tx) => {
    // Those of a control plane that died while it waited.
    await rows(tx, "errands", { createdAt: ["<", addMs(tx.now, -2 * finishMs)] }).delete();
    const id = tx.newId("msg");
    await insertRow(tx, "errands", { id, hostId, createdAt: tx.now, takenAt: null, payload, outcome: null });
    return id;
  });

  for (const startedAt = performance.now(); performance.now() - startedAt < finishMs; await sleep(POLL_MS)) {
    const { outcome, takenAt } = await rows(store, "errands", { id }).load();
    if (outcome) {
      await store.write((tx) => rows(tx, "errands", { id }).delete());
      if ("result" in outcome) return outcome.result;
      throw new HoldfastError(outcome.error.code, outcome.error.message);
    }
    const isOverdue = takenAt === null && performance.now() - startedAt > LIMITS.fleet.discardStartMs;
    if (isOverdue && (await store.write((tx) => rows(tx, "errands", { id, takenAt }).tryDelete()))) return undefined;
  }
  const message = "The session's host took the request and has not answered; send it again, which is safe.";
  throw new HoldfastError("unreachable", message);
}

/** Carries out this host's requests, each at most once. */
export async function runHostRequests(
  store: Store,
  hostId: string,
  run: (request: HostRequest) => Promise<ChangeOutcome>,
): Promise<void> {
  const oldest = addMs(store.now(), -LIMITS.fleet.discardFinishMs);
  const waiting = rows(store, "errands", { hostId, takenAt: null, createdAt: [">", oldest] });
  for (const { id, payload } of await waiting.list()) {
    const taken = await store.write((tx) => rows(tx, "errands", { id, takenAt: null }).tryUpdate({ takenAt: tx.now }));
    if (!taken) continue;
    const outcome: HostRequestOutcome = await run(payload).then(
      (result) => ({ result }),
      (error: unknown) => ({ error: toFailure(error) }),
    );
    await store.write((tx) => rows(tx, "errands", { id }).update({ outcome }));
  }
}
