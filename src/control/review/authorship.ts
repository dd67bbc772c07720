// Tells from the journal and the snapshots whether the agent's calls explain a change. Times are in milliseconds.
import { filterPaced, paced } from "../../os/cancellation.js";
import { loadClosingTimes } from "../../store/approvals.js";
import { listStartedCalls, type StartedCall } from "../../store/calls.js";
import { findToolTraits, TOOLS_CHANGING_NO_FILE } from "../../tools/built-in.js";
import {
  ABSENT_VERSION,
  changeIntentSchema,
  computeContentVersion,
  isContentVersion,
} from "../../tools/files/fenced-change.js";
import { loadSnapshotIgnoreMatcher } from "../../workspace/ignore-rules.js";
import { loadChangeTimes } from "../../workspace/ledger.js";
import type { LiveFiles } from "../../workspace/live-files.js";
import { GIT_MODE, type TreeEntry } from "../../workspace/object-store.js";
import type { RawPath } from "../../workspace/raw-path.js";
import { readBlobs } from "../../workspace/trees.js";
import type { ReviewContext } from "./context.js";
import { type Chain, lastEdit } from "./edits.js";

interface Period {
  from: number;
  to: number;
}

/** A time in which a call could write. */
export interface Write extends Period {
  /** The one file or directory that it could touch, if that is known. */
  path?: string;
  /** The digests of the content that it found there and left there, if they are known. */
  versions?: { before: string; after: string };
}

interface FileInSpan {
  path: string;
  span: Period;
  /** Its digests at the span's two ends, where they are known. */
  before?: string;
  after?: string;
  changeTimes: readonly number[];
}

/** The path as a file tool names it, never quoted. */
const toToolPath = (rawPath: string): string => Buffer.from(rawPath, "latin1").toString();

/** The chains that hold a change which none of the execution's calls can have made. */
export async function findUnattributed(chains: readonly Chain[], context: ReviewContext): Promise<Set<Chain>> {
  if (chains.length === 0) return new Set();
  const writes = await loadWrites(context);
  const changeTimes = await loadChangeTimes(context);
  const written = new Set(writes.map(({ path }) => path));
  const named = await filterPaced(chains, ([{ rawPath }]) => written.has(toToolPath(rawPath)));
  const entries = named.flat().flatMap(({ before, after }) => [before, after]);
  const toVersion = await loadVersions(entries, context);
  const isUnattributed = (chain: Chain): boolean =>
    chain.some(({ rawPath, before, after, since, until, span: { startedAt, endedAt, detail } }) => {
      if (detail?.unattended) return true;
      const end = until?.savedAt ?? endedAt;
      const span = { from: Date.parse(since?.savedAt ?? startedAt), to: end ? Date.parse(end) : Infinity };
      const versions = { before: toVersion(before), after: toVersion(after) };
      // File tools take turns, so one that had not ended at a save wrote only after it.
      const inTime = until ? writes.filter(({ path, to }) => path === undefined || to <= span.to) : writes;
      const file = { path: toToolPath(rawPath), span, ...versions, changeTimes: changeTimes.get(rawPath) ?? [] };
      return hasOtherAuthor(file, inTime);
    });
  return new Set(await filterPaced(chains, isUnattributed));
}

/** A file that stops being ignored looks added, though it may have been the user's all along, as `.env` is. */
export async function findUnignored(chains: readonly Chain[], context: ReviewContext): Promise<Set<Chain>> {
  // A snapshot has an ignored file only because the agent wrote it.
  const added = chains.filter(([{ kind, ignored }]) => kind === "added" && !ignored);
  const creations =
    added.length > 0 ? (await loadWrites(context)).filter((it) => it.versions?.before === ABSENT_VERSION) : [];
  const rulesBySnapshot = new Map<string, (path: RawPath) => boolean>();
  const unignored = new Set<Chain>();
  for await (const chain of paced(added)) {
    const [{ rawPath, span }] = chain;
    const [name, end] = [toToolPath(rawPath), span.endedAt ? Date.parse(span.endedAt) : Infinity];
    if (creations.some(({ path, to }) => path === name && to <= end)) continue;
    const wasIgnored =
      rulesBySnapshot.get(span.snapshotBefore) ??
      (await loadSnapshotIgnoreMatcher(context.objects, context.workspaceDir, span.snapshotBefore));
    rulesBySnapshot.set(span.snapshotBefore, wasIgnored);
    if (wasIgnored(rawPath)) unignored.add(chain);
  }
  return unignored;
}

/** The ignored files that a file tool deleted and a command made again, as a build does. No snapshot has these. */
export async function findRemade(chains: readonly Chain[], context: ReviewContext, live: LiveFiles): Promise<Chain[]> {
  const deleted = chains.filter((chain) => lastEdit(chain).ignored && !lastEdit(chain).after);
  const commands = deleted.length > 0 ? (await loadWrites(context)).filter(({ path }) => path === undefined) : [];
  return filterPaced(deleted, (chain) => {
    const { rawPath, span } = lastEdit(chain);
    const stats = live.stat(rawPath);
    if (!stats || stats.isDirectory()) return false;
    const since = { from: Date.parse(span.startedAt), to: Infinity };
    return !hasOtherAuthor({ path: toToolPath(rawPath), span: since, changeTimes: [stats.ctimeMs] }, commands);
  });
}

/** When, and where if that is known, the execution's calls could write. */
export async function loadWrites({ store, execution }: ReviewContext): Promise<Write[]> {
  const calls = await listStartedCalls(store, execution.id, { exceptTools: TOOLS_CHANGING_NO_FILE });
  const answeredAt = await loadClosingTimes(store, execution.id);
  const inBackground = new Set(execution.background.map(({ callId }) => callId));
  return calls
    .map((call) => (inBackground.has(call.id) ? { ...call, state: "running" as const } : call))
    .flatMap((call) => toWrites(call, answeredAt.get(call.id)))
    .sort((a, b) => a.to - b.to);
}

function toWrites(call: StartedCall, answeredAt?: string | null): Write[] {
  const { tool, state, mayHaveRun } = call;
  if (call.inEngine) return [];
  const from = Date.parse((!mayHaveRun && answeredAt) || call.createdAt);
  const period = { from, to: state === "running" ? Number.MAX_SAFE_INTEGER : Date.parse(call.updatedAt) };
  const traits = findToolTraits(tool);
  const intent = traits?.changesFiles === "named" ? changeIntentSchema.safeParse(call.prepared).data : undefined;
  if (!intent) return [period];
  const { before, after, links = [] } = intent;
  if (state === "failed" && !mayHaveRun && !traits?.canFailHalfway) return [];
  const isExact = state === "completed" && !mayHaveRun && isContentVersion(before);
  const write = { ...period, ...(isExact && { versions: { before, after } }) };
  return [intent.path, ...links].map((path) => ({ ...write, path }));
}

/** Puts the entries of snapshots into the terms in which file tools record what they did. */
async function loadVersions(entries: readonly (TreeEntry | undefined)[], { objects }: ReviewContext) {
  const isFile = (entry: TreeEntry): boolean => entry.mode === GIT_MODE.file || entry.mode === GIT_MODE.executable;
  const oids = [...new Set(entries.flatMap((entry) => (entry && isFile(entry) ? entry.oid : [])))];
  const versions = new Map<string | undefined, string>();
  for await (const content of readBlobs(objects, oids))
    versions.set(oids[versions.size], computeContentVersion(content));
  return (entry: TreeEntry | undefined): string | undefined => (entry ? versions.get(entry.oid) : ABSENT_VERSION);
}

/** A file's time may lag behind the clock: by a kernel's tick, or by two seconds where only whole ones are kept. */
const maxLagMs = (changeTime: number): number => (changeTime % 1000 === 0 ? 2000 : 20);

const overlap = (a: Period, b: Period): boolean => a.from <= b.to && b.from <= a.to;

/** Some file systems take any spelling of a name. */
const foldPath = (path: string): string => `${path.normalize().toLowerCase()}/`;

/** True if something other than these writes, which are in the order of their ends, changed the file in the span. */
export function hasOtherAuthor(file: FileInSpan, allWrites: readonly Write[]): boolean {
  const { span, changeTimes } = file;
  const name = foldPath(file.path);
  const writes = allWrites.filter(
    (write) => overlap(write, span) && (write.path === undefined || name.startsWith(foldPath(write.path))),
  );
  // The files of a directory that is moved keep their times. So one from before the span says nothing, and a write
  // under any name explains one.
  const isUnexplained = (time: number): boolean =>
    span.from < time &&
    time <= span.to &&
    !allWrites.some((write) => overlap(write, { from: Math.floor(time), to: time + maxLagMs(time) }));
  return writes.length === 0 || changeTimes.some(isUnexplained) || breaksSuccession(file, writes);
}

/** Each file tool must have found what the one before it left, unless another call ran in between. */
function breaksSuccession({ path, span, before, after }: FileInSpan, writes: readonly Write[]): boolean {
  const isExact = (write: Write): boolean => write.path === path && !!write.versions && write.to <= span.to;
  const others = writes.filter((write) => !isExact(write));
  let known = { version: before, since: span.from };
  const differs = (found: string | undefined, to: number): boolean =>
    known.version !== undefined &&
    found !== undefined &&
    found !== known.version &&
    !others.some((write) => overlap(write, { from: known.since, to }));
  for (const { versions, from, to } of writes.filter(isExact)) {
    if (differs(versions?.before, to)) return true;
    known = { version: versions?.after, since: from };
  }
  return differs(after, span.to);
}
