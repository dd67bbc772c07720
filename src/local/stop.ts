import { endProcess, isRunning } from "./process-identity.js";
import type { StackRecord } from "./records.js";

export const STOP_GRACE_MS = 8_000;

/** Ends what a keeper that was killed has left behind. */
export async function endPieces(stack: StackRecord | undefined): Promise<void> {
  const { server, worker, temporal } = stack?.pieces ?? {};
  await Promise.all([server, worker].map((piece) => endProcess(piece?.process, STOP_GRACE_MS)));
  await endProcess(temporal?.process, STOP_GRACE_MS);
}

/** Resolves, once no process of the stack is left, to whether there was one. */
export async function endStack(stack: StackRecord | undefined): Promise<boolean> {
  if (!stack) return false;
  const wasRunning = [stack.keeper, ...Object.values(stack.pieces ?? {}).map((piece) => piece.process)].some(isRunning);
  // Time for the keeper to wait out the worker and then Temporal.
  await endProcess(stack.keeper, 2 * STOP_GRACE_MS + 2_000);
  await endPieces(stack);
  return wasRunning;
}
