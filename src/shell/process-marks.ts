/**
 * Tells the processes that act for an agent (commands, MCP servers, extensions, external engines) from people's.
 *
 * Linux has ignored the limit on file locks since 2.4, yet every child inherits it and /proc shows it to everyone. So
 * it marks even a daemon that clears its environment and leaves its session. The soft limit says which command a
 * process belongs to. The hard limit, which only root can raise again, says that it acts for an agent at all.
 */
import { randomInt } from "node:crypto";
import { readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { HoldfastError } from "../domain/errors.js";
import { readOrCreateValue, tryOrUndefined } from "../os/files.js";
import { processTable, runPs } from "../os/processes.js";

export const TAG_VARIABLE = "HOLDFAST_COMMAND";

const LEAST_TAG = 2 ** 40;
const TAG_BOUND = 2 ** 46;
const FIRST_MARK = 2 ** 47;

const TAG_IN_ENVIRONMENT = new RegExp(`(?:^|[\\0 ])${TAG_VARIABLE}=(\\d+)`);
const TAG_IN_LIMITS = /^Max file locks +(\d+)/m;

export const newTag = (): string => String(randomInt(LEAST_TAG, TAG_BOUND));

let ownLimit: number | undefined;

/** The start of a shell script that marks the shell and all that it starts. `tag` is a shell word. */
export function markScript(tag?: string): string {
  if (process.platform !== "linux") return "";
  ownLimit ??= readLockLimit("self");
  // Shells disagree on the option's letter.
  const set = (option: string, value: string | number) => `ulimit ${option}-w ${value} || ulimit ${option}-x ${value};`;
  // Lower than our own, since this Holdfast may itself be run by another's command.
  const mark = set("", Math.min(FIRST_MARK, ownLimit - 1));
  return `{ ${mark} ${tag ? set("-S ", tag) : ""} } 2>/dev/null; `;
}

/** The command tags that each of these processes inherited. */
export async function readTags(pids: readonly number[]): Promise<Map<number, string[]>> {
  const match = (text: string, pattern: RegExp): string[] => pattern.exec(text)?.slice(1) ?? [];
  if (process.platform !== "linux" && pids.length > 0) {
    const listing = await runPs(["-Eww", "-o", "pid=", "-o", "command=", "-p", pids.join(",")]);
    return new Map(listing.split("\n").map((line) => [Number.parseInt(line, 10), match(line, TAG_IN_ENVIRONMENT)]));
  }
  const tags = new Map<number, string[]>();
  for (const pid of pids) {
    const read = (name: string): Promise<string> => readFile(`/proc/${pid}/${name}`, "latin1").catch(() => "");
    const [limits, environment] = await Promise.all([read("limits"), read("environ")]);
    tags.set(pid, [...match(limits, TAG_IN_LIMITS), ...match(environment, TAG_IN_ENVIRONMENT)]);
  }
  return tags;
}

export function createAgentProcessCheck(home: string): (pid: number) => Promise<boolean> {
  const own = readLockLimit("self");
  // A home that was made under a mark is a command's own, as when an agent runs Holdfast's tests. One that was made
  // without stays its owner's, even if a command starts a control plane on it.
  const atCreation = Number(readOrCreateValue(join(home, "lock-limit"), () => String(own)));
  const unmarked = isMark(own) && atCreation > own ? atCreation : own;

  return async (pid) => {
    if (readLockLimit(pid) < unmarked) return true;
    // Root can raise the limit again, but still has its parents.
    return !isMark(unmarked) && hasTaggedAncestor(pid);
  };
}

export const startedByAgentError = (): HoldfastError =>
  new HoldfastError(
    "forbidden",
    "This request comes from a process that an agent started, and those may only read; a person must make it, from a terminal or browser of their own.",
  );

async function hasTaggedAncestor(pid: number): Promise<boolean> {
  const ancestors: number[] = [];
  for (let live = await processTable.find(pid); live && !ancestors.includes(live.pid); ) {
    ancestors.push(live.pid);
    live = await processTable.find(live.parent);
  }
  // All at once, since a decision waits for this.
  const found = await Promise.all(ancestors.map((each) => readTags([each])));
  const tags = found.flatMap((one) => [...one.values()].flat());
  return tags.some((tag) => Number(tag) >= LEAST_TAG);
}

const isMark = (limit: number): boolean => limit >= TAG_BOUND && limit <= FIRST_MARK;

/** Infinite where there is no limit, no such process, or no /proc. */
function readLockLimit(pid: number | "self"): number {
  const limits = tryOrUndefined(() => readFileSync(`/proc/${pid}/limits`, "latin1")) ?? "";
  return Number(/^Max file locks +\S+ +(\d+)/m.exec(limits)?.[1] ?? Number.POSITIVE_INFINITY);
}
