// Tells whether an agent may have changed the code of a stdio server since that code was last trusted.
//
// The journal says when agents were at work in the directory, and the inodes' change times say what was written since.
// No command can set those times back, and they cover ignored files, which snapshots do not.
import { lstatSync, readdirSync, realpathSync, type Stats } from "node:fs";
import { mkdir, readFile, realpath } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { setTimeout as sleep, setImmediate as yieldToOthers } from "node:timers/promises";
import type { Tool as ListedTool } from "@modelcontextprotocol/client";
import { z } from "zod";
import { computeDigest } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import { isWithin } from "../../domain/paths.js";
import { replaceFile, tryOrUndefined } from "../../os/files.js";
import { firstChangingCall, isFork } from "../../store/agent-activity.js";
import type { Store } from "../../store/store.js";
import { TOOLS_CHANGING_NO_FILE } from "../built-in.js";
import type { ToolScope } from "../tool.js";
import { findCodePaths } from "./code-paths.js";
import type { ServerLaunch } from "./variables.js";

const FILES_PER_SLICE = 2000;
/** The kernel stamps files from a clock that lags by a tick, and some file systems keep only even seconds. */
const CLOCK_TICK_MS = 10;
const COARSE_TIME_MS = 2000;
/** Prose, pictures, logs and tables, which no runtime finds by itself. Build tools do read the two exceptions. */
const NOT_CODE = /(?<!requirements[^/]*|cmakelists)\.(?:md|rst|txt|log|csv|jsonl|png|jpe?g|gif|db|sqlite3?)$/i;
/** git and test runners write here all day. */
const NOT_LOADED = /\/(?:\.git|node_modules\/\.vite(?:-temp)?)$/;

const recordSchema = z.object({
  /** When the code was last trusted, by the clock of the files and by the store's. */
  trustedMs: z.number(),
  trustedAt: z.string(),
  /** What the server last listed, so that a call can be held for approval without starting it. */
  tools: z.array(z.custom<ListedTool>()),
});

type TrustRecord = z.infer<typeof recordSchema>;

export function watchCode(name: string, launch: ServerLaunch, scope: ToolScope, store: Store) {
  const { home, workspaceDir, sessionId } = scope;
  const file = join(home, "mcp-servers", `${computeDigest([workspaceDir, scope.agent.mcp_servers?.[name]])}.json`);
  const now = () => ({ trustedMs: Date.now(), trustedAt: store.now() });

  const findFirstChange = (after: string) => firstChangingCall(store, workspaceDir, after, TOOLS_CHANGING_NO_FILE);

  // Without a record, every agent that ever worked here counts.
  const readRecord = (): Promise<TrustRecord | undefined> =>
    readFile(file, "utf8")
      .then((text) => recordSchema.parse(JSON.parse(text)))
      .catch(() => undefined);

  async function writeRecord(record: TrustRecord): Promise<void> {
    await mkdir(dirname(file), { recursive: true, mode: 0o700 });
    replaceFile(file, JSON.stringify(record));
  }

  /** The time from which a change may be an agent's. */
  async function suspectSince(record: TrustRecord | undefined): Promise<number | undefined> {
    if (!record && (await isFork(store, sessionId))) return 0;
    const first = await findFirstChange(record?.trustedAt ?? "");
    if (first === undefined) return undefined;
    // A time in the future is from another clock, and says nothing.
    const firstMs = Date.parse(first) > Date.now() ? 0 : Date.parse(first) - CLOCK_TICK_MS;
    return Math.max(firstMs, record?.trustedMs ?? 0);
  }

  const lastTools = async (): Promise<ListedTool[]> => (await readRecord())?.tools ?? [];

  /** Trusts the code as it is now. */
  async function trust(tools?: ListedTool[]): Promise<void> {
    const record = { ...now(), tools: tools ?? (await lastTools()) };
    // Whatever is written next must bear a later time.
    await Promise.all([writeRecord(record), sleep(CLOCK_TICK_MS + 2)]);
  }

  /** When the latest check began, and the record that it went by. */
  let lastCheck: { began: ReturnType<typeof now>; record?: TrustRecord } = { began: now() };

  /** Workspace-relative paths, sorted. */
  async function findChanges(): Promise<string[]> {
    lastCheck = { began: now(), record: await readRecord() };
    const since = await suspectSince(lastCheck.record);
    return since === undefined ? [] : findChangedPaths(findCodePaths(launch, workspaceDir), since, scope);
  }

  function trustAsOfLastCheck(tools: ListedTool[]): Promise<void> {
    const { began, record } = lastCheck;
    const trustedMs = Math.max(record?.trustedMs ?? 0, began.trustedMs - CLOCK_TICK_MS);
    return writeRecord({ ...began, trustedMs, tools });
  }

  return {
    lastTools,
    findChanges,
    trust,
    /** Call it when the server has started unasked, after `findChanges` found none. */
    async trustStarted(tools: ListedTool[]) {
      // What it built or cached as it started is its own work, unless a command may have been running beside it.
      const wasAlone = (await findFirstChange(lastCheck.began.trustedAt)) === undefined;
      await (wasAlone ? trust(tools) : trustAsOfLastCheck(tools));
    },
    async trustIfUnchanged() {
      if ((await findChanges()).length === 0 && lastCheck.record) await trustAsOfLastCheck(lastCheck.record.tools);
    },
  };
}

/** The paths under `roots` that changed after `sinceMs`. It runs for each call, so it reads synchronously, in slices. */
async function findChangedPaths(
  roots: string[],
  sinceMs: number,
  { workspaceDir, home }: ToolScope,
): Promise<string[]> {
  const changes: string[] = [];
  const entered = new Set([await realpath(home)]);
  let count = 0;
  const isNew = ({ ctimeMs }: Stats): boolean => ctimeMs + (ctimeMs % 1000 === 0 ? COARSE_TIME_MS : 0) >= sinceMs + 1;
  const report = (path: string, ending = "") => changes.push(`${relative(workspaceDir, path) || "."}${ending}`);

  /** Returns whether the entry itself changed. */
  async function visit(path: string, parentChanged: boolean): Promise<boolean> {
    if (++count % FILES_PER_SLICE === 0) await yieldToOthers();
    const stats = tryOrUndefined(() => lstatSync(path));
    if (!stats) return false;
    const changed = isNew(stats);
    if (entered.has(path) || count > LIMITS.mcp.watchedFiles || NOT_LOADED.test(path)) return changed;
    if (stats.isSymbolicLink()) {
      if (changed) report(path);
      const target = tryOrUndefined(() => realpathSync.native(path));
      if (target && isWithin(workspaceDir, target)) await visit(target, true);
    } else if (stats.isDirectory()) {
      entered.add(path);
      const before = changes.length;
      let childChanged = false;
      const children = tryOrUndefined(() => readdirSync(path));
      // Its owner can make a directory impossible to list, and still load from it.
      if (!children && stats.uid === process.getuid?.()) report(path, "/");
      for (const child of children ?? []) childChanged = (await visit(`${path}/${child}`, changed)) || childChanged;
      // Files keep their times when their directory is moved into place, and a removal shows only in the directory.
      if (changed && changes.length === before && (parentChanged || !childChanged)) report(path, "/");
    } else if (changed && !NOT_CODE.test(path)) report(path);
    return changed;
  }

  for (const root of roots) {
    const parent = root === workspaceDir ? undefined : tryOrUndefined(() => lstatSync(dirname(root)));
    await visit(root, parent !== undefined && isNew(parent));
  }
  if (count > LIMITS.mcp.watchedFiles) return [`more than ${LIMITS.mcp.watchedFiles} files, too many to check`];
  return [...new Set(changes)].sort();
}
