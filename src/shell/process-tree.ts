import { setTimeout as sleep } from "node:timers/promises";
import { LIMITS } from "../domain/limits.js";
import { type LiveProcess, processTable, signalGroup } from "../os/processes.js";
import type { RunClaim } from "./claim.js";
import { readTags } from "./process-marks.js";

const KILL_GRACE_MS = 1500;

/** A process with what ties it to a command, apart from its ancestry. */
interface Candidate extends LiveProcess {
  tags: readonly string[];
  /** An earlier look found that it belongs to one of the commands. */
  known: boolean;
}

/** Ends every process of these commands, first with SIGTERM. Returns the pids of those that would not die. */
export async function killTrees(
  claims: readonly RunClaim[],
  graceMs: number = LIMITS.shell.termGraceMs,
): Promise<number[]> {
  const lookTwice = await watchTrees(claims);
  let members = await lookTwice();
  // A stopped process acts on SIGTERM only once it runs again.
  signalGroups(members, "SIGTERM");
  signalGroups(members, "SIGCONT");
  const killAt = performance.now() + graceMs;
  let giveUpAt = Number.POSITIVE_INFINITY;
  for (let pauseMs = 5; members.length > 0 && performance.now() < giveUpAt; pauseMs = Math.min(pauseMs * 2, 50)) {
    if (performance.now() >= killAt) {
      signalGroups(members, "SIGKILL");
      giveUpAt = Math.min(giveUpAt, performance.now() + KILL_GRACE_MS);
    }
    await sleep(pauseMs);
    members = await lookTwice();
  }
  return members.map(({ pid }) => pid);
}

export const hasProcesses = async (claims: readonly RunClaim[]): Promise<boolean> =>
  (await (await watchTrees(claims))()).length > 0;

async function watchTrees(allClaims: readonly RunClaim[]): Promise<() => Promise<LiveProcess[]>> {
  const boot = await processTable.boot();
  const claims = allClaims.filter((claim) => claim.boot === boot);
  if (claims.length === 0) return async () => [];
  const findMembers = createMemberFinder(claims);
  // A process that forks and leaves during one look hides its child until the next.
  return async () => findMembers().then((found) => (found.length > 0 ? found : findMembers()));
}

/** Remembers members between looks, because a child loses its ancestry when its parent dies. */
function createMemberFinder(claims: readonly RunClaim[]): () => Promise<LiveProcess[]> {
  const earliestStart = claims.reduce((least, { leader }) => Math.min(least, leader.start), Number.POSITIVE_INFINITY);
  const toKey = ({ pid, start }: LiveProcess): string => `${pid}@${start}`;
  const tagsByKey = new Map<string, string[]>();
  const known = new Set<string>();

  return async () => {
    const table = await processTable.list();
    // A service that was there before may run a job with a command's environment. Its session is not the command's.
    const foreign = new Set(
      table.filter(({ pid, start }) => start < earliestStart || pid === process.pid).map(({ session }) => session),
    );
    const suspects = table.filter(({ session }) => !foreign.has(session));
    const unread = suspects.filter((live) => !tagsByKey.has(toKey(live)));
    const tags = await readTags(unread.map(({ pid }) => pid));
    for (const live of unread) tagsByKey.set(toKey(live), tags.get(live.pid) ?? []);
    const candidates = suspects.map((live) => ({
      ...live,
      tags: tagsByKey.get(toKey(live)) ?? [],
      known: known.has(toKey(live)),
    }));
    const members = selectMembers(claims, candidates, processTable.msPerTick);
    for (const member of members) known.add(toKey(member));
    return members;
  };
}

/** Picks the processes that these commands started. A matching number is never enough: it may have been reused. */
export function selectMembers(claims: readonly RunClaim[], candidates: readonly Candidate[], msPerTick: number) {
  const tags = new Set(claims.map(({ tag }) => tag));
  const byLeader = new Map(claims.map((claim) => [claim.leader.pid, claim]));

  // A session's number cannot be reused while its leader lives, so whatever joined it by then is the command's.
  const joinedWhileLeaderLived = ({ pid, session, start }: Candidate): boolean => {
    const claim = byLeader.get(session);
    if (!claim) return false;
    if (pid === session) return start === claim.leader.start;
    if (!claim.exit) return false;
    return start >= claim.leader.start && start <= claim.leader.start + Math.ceil(claim.exit.duration_ms / msPerTick);
  };

  const members = new Set(
    candidates.filter((one) => one.known || one.tags.some((tag) => tags.has(tag)) || joinedWhileLeaderLived(one)),
  );
  // A set's iterator also visits what is added on the way. No outsider can join a member's session.
  for (const member of members) {
    for (const other of candidates) {
      if (other.parent === member.pid || other.session === member.session) members.add(other);
    }
  }
  return [...members];
}

/** Whole groups, so that a child forked since the last look gets the signal too. */
function signalGroups(members: readonly LiveProcess[], signal: NodeJS.Signals): void {
  for (const group of new Set(members.map((member) => member.group))) signalGroup(group, signal);
}
