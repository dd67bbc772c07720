// While an execution waits for a person it gives up its directory, but its background commands go on writing there.
import { statSync } from "node:fs";
import { filterPaced } from "../os/cancellation.js";
import { claimPath, readClaim } from "../shell/claim.js";
import { addUnattendedSpan, listSpans, listSpansSince, listUndonePathsSince } from "../store/review.js";
import { loadSession } from "../store/sessions.js";
import { toRunAddress } from "../tools/shell/background.js";
import type { Change } from "../workspace/diff.js";
import { openLiveFiles } from "../workspace/live-files.js";
import { openObjectStore, pinDurably } from "../workspace/object-store.js";
import { shareSnapshot } from "../workspace/sharing.js";
import { type EntryUpdate, toTreePath, updateTree } from "../workspace/trees.js";
import type { LeasedTurn } from "./context.js";
import { openTurnLedger } from "./workspace.js";

/** Puts what changed since the last turn into the review, less what the commands cannot have done. */
export async function recordUnattendedChanges(turn: LeasedTurn): Promise<void> {
  const { store, config, execution } = turn;
  if (execution.background.length === 0) return;
  const lease = turn.lease.number - 1;
  const spans = await listSpans(store, execution.id);
  const last = spans.at(-1);
  const since = spans.findLast(({ detail }) => !detail?.unattended)?.endedAt;
  const { id: sessionId, workspaceDir, hostId } = await loadSession(store, execution.sessionId);
  const isHere = workspaceDir !== null && (!store.shared || hostId === turn.hostId);
  if (!isHere || !since || !last?.snapshotAfter || last.lease >= lease) return;

  const ledger = openTurnLedger(turn, workspaceDir);
  const before = last.snapshotAfter;
  const snapshot = await ledger.snapshot();
  const changes = await ledger.changes(before, snapshot);
  const others = new Set(await listUndonePathsSince(store, workspaceDir, since));
  for (const span of await listSpansSince(store, workspaceDir, since)) {
    if (span.executionId === execution.id) continue;
    for (const { path } of await ledger.changes(span.snapshotBefore, span.snapshotAfter ?? snapshot)) others.add(path);
  }
  const endMs = findLastExitMs(turn);
  const live = openLiveFiles(workspaceDir);
  const own = await filterPaced(
    changes,
    ({ path, rawPath, ignored }) => !ignored && !others.has(path) && (live.stat(rawPath)?.ctimeMs ?? 0) <= endMs,
  );
  if (own.length === 0) return;

  const objects = openObjectStore(config.home, workspaceDir);
  const after = await updateTree(objects, before, own.map(toUpdate));
  await pinDurably(objects, sessionId, after);
  if (store.shared) await shareSnapshot({ blobs: store.blobs, objects, sessionId }, after, before);
  await turn.write((locked) =>
    addUnattendedSpan(locked, { lease, snapshotBefore: before, snapshotAfter: after, startedAt: since }),
  );
}

function toUpdate({ rawPath, before, after, ignored }: Change): EntryUpdate {
  const entry = after ?? before;
  return [entry ? toTreePath({ path: rawPath, entry, ignored }) : rawPath, after];
}

/** By the clock of the files: a claim is last written at its command's exit. Infinity if one has no exit. */
function findLastExitMs({ config, execution }: LeasedTurn): number {
  const times = execution.background.map((command) => {
    const path = claimPath(toRunAddress({ home: config.home, sessionId: execution.sessionId }, command));
    const claim = readClaim(path);
    return claim?.kind === "run" && claim.exit ? statSync(path).mtimeMs : Infinity;
  });
  return Math.max(...times);
}
