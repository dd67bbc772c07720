import { useRef } from "preact/hooks";
import type { Client, ExecutionSummary } from "../../client/index.js";
import { LIMITS } from "../../domain/limits.js";
import { useAccount } from "../account.js";
import { useQuery } from "../api-hooks.js";

const POLL_MS = 2000;

/** Reads the first page, and then `morePages` of the largest size. */
async function readFiles(client: Client, executionId: string, morePages: number, path: string | undefined) {
  const read = (limit: number, cursor?: string) =>
    client.executions.diff(executionId, { limit, cursor, paths: path ? [path] : undefined });
  let page = await read(LIMITS.inbox.diffFiles);
  const files = [...page.items];
  for (let left = morePages; left > 0 && page.next_cursor !== null; left--) {
    page = await read(LIMITS.api.pageItems, page.next_cursor);
    files.push(...page.items);
  }
  return { ...page, files };
}

/** An execution's diff, kept current. It is costly to make, so it is read again only when its version has changed. */
export function useDiff({ id, phase }: ExecutionSummary, morePages: number, path: string | undefined) {
  const { client } = useAccount();
  const last = useRef<{ key: string; diff: Awaited<ReturnType<typeof readFiles>> }>(null);
  async function read() {
    const key = [(await client.executions.changeStatus(id)).version, id, morePages, path].join();
    if (last.current?.key !== key) last.current = { key, diff: await readFiles(client, id, morePages, path) };
    return last.current.diff;
  }
  return useQuery(read, [id, phase, morePages, path], { everyMs: POLL_MS });
}
