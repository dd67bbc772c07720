import { setTimeout as sleep } from "node:timers/promises";
import { hasDiscardIn, removeSilentDiscards } from "../store/discards.js";
import type { LeasedTurn } from "./context.js";

const POLL_MS = 100;

/** For a turn that has locked its directory. No discard can begin there now, but one may be under way. */
export async function waitForDiscard({ store, signal, emit }: LeasedTurn, dir: string): Promise<void> {
  if (!(await hasDiscardIn(store, dir))) return;
  emit({ type: "notice", text: "Waiting for a discard in this directory to finish." });
  do {
    await sleep(POLL_MS, undefined, { signal });
    await store.write(removeSilentDiscards, { synced: false });
  } while (await hasDiscardIn(store, dir));
}
