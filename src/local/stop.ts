import { LIMITS } from "../domain/limits.js";
import { endProcess, isRunning } from "../os/processes.js";
import type { PieceName, StackRecord } from "./records.js";

/** Temporal would spend five seconds draining clients that are already gone, and has all it acknowledged on disk. */
export const STOP_GRACE_MS: Record<PieceName, number> = {
  server: LIMITS.local.stopMs,
  worker: LIMITS.local.stopMs,
  temporal: 100,
};
const KEEPER_GRACE_MS = 10_000;

/** Ends what a keeper that was killed has left behind. */
export async function endPieces(stack: StackRecord | undefined): Promise<void> {
  const end = (name: PieceName): Promise<void> => endProcess(stack?.pieces?.[name]?.process, STOP_GRACE_MS[name]);
  await Promise.all([end("server"), end("worker")]);
  await end("temporal");
}

/** Resolves, once no process of the stack is left, to whether there was one. */
export async function endStack(stack: StackRecord | undefined): Promise<boolean> {
  if (!stack) return false;
  const wasRunning = [stack.keeper, ...Object.values(stack.pieces ?? {}).map((piece) => piece.process)].some(isRunning);
  await endProcess(stack.keeper, KEEPER_GRACE_MS);
  await endPieces(stack);
  return wasRunning;
}
