// Tells the processes that act for an agent (commands, MCP servers, extensions, outside engines) from people's.
import { join } from "node:path";
import { HoldfastError } from "../domain/errors.js";
import { readOrCreateValue } from "../os/files.js";
import { processTable } from "../os/processes.js";
import { isMark, LEAST_TAG, readLockLimit, readTags } from "./mark.js";

export const startedByAgent = (): HoldfastError =>
  new HoldfastError(
    "forbidden",
    "This request comes from a process that an agent started, and those may only read; a person must make it, from a terminal or browser of their own.",
  );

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

async function hasTaggedAncestor(pid: number): Promise<boolean> {
  const line: number[] = [];
  for (let live = await processTable.find(pid); live && !line.includes(live.pid); ) {
    line.push(live.pid);
    live = await processTable.find(live.parent);
  }
  // All at once, since a decision waits for this.
  const found = await Promise.all(line.map((each) => readTags([each])));
  const tags = found.flatMap((one) => [...one.values()].flat());
  return tags.some((tag) => Number(tag) >= LEAST_TAG);
}
