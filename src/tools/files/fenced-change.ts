// Changes one path so that recovery can tell what happened, and can stop a worker that froze and wakes late.
// A new file and a deletion are one rename through a staging directory, which recovery removes. An existing file is
// written in place, since a rename would cost it its hard links, attributes and bind mounts.

import { createHash } from "node:crypto";
import {
  constants,
  type FileHandle,
  lstat,
  mkdir,
  open,
  readFile,
  readlink,
  rename,
  rm,
  writeFile,
} from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { z } from "zod";
import { sessionDirectory } from "../../config/home.js";
import { HoldfastError, systemErrorCode } from "../../domain/errors.js";
import { computeDigest } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import { pathExists, removeTree } from "../../os/file-tree.js";
import { createFileSynced, ignoreMissing, syncDirectory } from "../../os/files.js";
import { makeStagingDir, STAGING_PREFIX } from "../../workspace/live-files.js";
import type { ClearedCall, RunOutcome } from "../tool.js";
import { readRegularFile } from "./content.js";
import { toolError } from "./errors.js";
import type { FileLocation, FileScope } from "./locate.js";

const IN_PLACE = constants.O_RDWR | constants.O_NOFOLLOW | constants.O_NONBLOCK;

export const ABSENT_VERSION = "absent";

/** What the journal keeps of a change before it starts. `before` and `after` are versions of the path. */
export const changeIntentSchema = z.object({
  /** Relative to the workspace, or absolute for a file in the session's temp directory. */
  path: z.string(),
  before: z.string(),
  after: z.string(),
  report: z.string(),
  /** Set for a write in place: the other names of the file. */
  links: z.array(z.string()).optional(),
});

export type ChangeIntent = z.infer<typeof changeIntentSchema>;

export const computeContentVersion = (content: Buffer): string => createHash("sha256").update(content).digest("hex");

/** The version of a link, a directory, or a file that is very large or unreadable is not a digest of content. */
export const isContentVersion = (version: string): boolean => !/^(link|inode) /.test(version);

export async function readVersion(hostPath: string): Promise<string> {
  const stats = await lstat(hostPath).catch(ignoreMissing);
  if (!stats) return ABSENT_VERSION;
  if (stats.isSymbolicLink()) return `link ${await readlink(hostPath)}`;
  const unlessForbidden = (error: unknown) => (systemErrorCode(error) === "EACCES" ? undefined : Promise.reject(error));
  const isSmall = stats.isFile() && stats.size <= LIMITS.files.fileBytes;
  const content = isSmall && (await readRegularFile(hostPath, hostPath).catch(unlessForbidden));
  return content ? computeContentVersion(content) : `inode ${stats.ino} ${stats.size} ${stats.mtimeMs}`;
}

export const toIntentPath = ({ area, path, hostPath }: FileLocation): string => (area === "temp" ? hostPath : path);

/** The prepared change, provided that the path still leads where it did. */
export function requireIntent(location: FileLocation, call: ClearedCall<unknown>): ChangeIntent {
  const intent = changeIntentSchema.parse(call.prepared);
  if (intent.path !== toIntentPath(location)) throw changedMeanwhileError(intent.path);
  return intent;
}

/** Puts `content` at the prepared path, or removes the path if there is none. */
export async function applyChange(
  scope: FileScope,
  call: ClearedCall<unknown>,
  content: Buffer | undefined,
): Promise<RunOutcome> {
  const run = toChangeRun(scope, call);
  await requireUnfenced(run);
  // Runs once the change is staged. Recovery sets the fence and then removes what is staged, so either stops this run.
  const lastCheck = async (): Promise<void> => {
    await requireUnfenced(run);
    if ((await readVersion(run.target)) !== run.intent.before) throw changedMeanwhileError(run.intent.path);
  };
  try {
    if (content && run.intent.links) await writeInPlace(run, content, lastCheck);
    else await replaceByRename(run, content, lastCheck);
  } catch (error) {
    await requireUnfenced(run);
    throw error;
  }
  return { kind: "finished", text: run.intent.report };
}

export async function recoverChange(scope: FileScope, call: ClearedCall<unknown>): Promise<RunOutcome> {
  const run = toChangeRun(scope, call);
  const { intent, target, stagingDir, fence } = run;
  await mkdir(dirname(fence), { recursive: true, mode: 0o700 });
  await writeFile(fence, "");
  await rm(stagingDir, { recursive: true, force: true, maxRetries: 3 }).catch(ignoreMissing);
  await abandonWriteInPlace(run);
  const version = await readVersion(target);
  if (version === intent.after) {
    if (version !== ABSENT_VERSION && (await scope.history.seenVersion(intent.path)) === intent.before)
      scope.history.noteSeen(intent.path, version);
    return { kind: "finished", text: intent.report };
  }
  if (version === intent.before) return { kind: "not_started" };
  const explanation = `The worker stopped while changing ${intent.path}, and someone else has changed it since.`;
  return { kind: "unknown", explanation };
}

export const changedMeanwhileError = (path: string): HoldfastError =>
  toolError(`${path} was changed by someone else just now, so nothing was done; read it again.`);

function toChangeRun(scope: FileScope, call: ClearedCall<unknown>) {
  const intent = changeIntentSchema.parse(call.prepared);
  const name = computeDigest([scope.sessionId, call.id, call.runNumber]).slice(0, 24);
  const target = resolve(scope.workspaceDir, intent.path);
  const fence = join(sessionDirectory(scope.home, scope.sessionId), "fences", name);
  const stagingDir = join(dirname(target), STAGING_PREFIX + name);
  return { intent, target, stagingDir, fence, versions: `${fence}.versions` };
}

type ChangeRun = ReturnType<typeof toChangeRun>;

async function requireUnfenced({ fence }: ChangeRun): Promise<void> {
  if (await pathExists(fence)) throw new HoldfastError("lease_lost", "Another worker has taken over this call.");
}

async function replaceByRename(
  { target, stagingDir }: ChangeRun,
  content: Buffer | undefined,
  lastCheck?: () => Promise<void>,
): Promise<void> {
  const staged = join(stagingDir, "file");
  await makeStagingDir(stagingDir);
  try {
    if (content) {
      const existing = await lstat(target).catch(ignoreMissing);
      await createFileSynced(staged, content, { exactMode: existing && existing.mode & 0o7777, owner: existing });
    }
    await lastCheck?.();
    await (content ? rename(staged, target) : rename(target, staged));
  } finally {
    // What a deleted directory holds may resist removal. It is out of the way, and stays ignored.
    await removeTree(staged)
      .then(() => rm(stagingDir, { recursive: true }))
      .catch(() => {});
  }
  await syncDirectory(dirname(target));
}

/** Both versions are on disk first, so that recovery can tell a write that was cut short from someone's edit. */
async function writeInPlace(run: ChangeRun, content: Buffer, lastCheck: () => Promise<void>): Promise<void> {
  const { intent, target, versions } = run;
  const file = await open(target, IN_PLACE);
  try {
    const old = await file.readFile();
    await mkdir(dirname(versions), { recursive: true, mode: 0o700 });
    await createFileSynced(versions, Buffer.concat([Buffer.from(`${old.length}\n`), old, content]), { mode: 0o600 });
    await lastCheck();
    const [opened, named] = [await file.stat(), await lstat(target)];
    if (opened.ino !== named.ino || opened.nlink !== 1 + (intent.links?.length ?? 0))
      throw changedMeanwhileError(intent.path);
    await overwrite(file, content).catch(async (error: unknown) => {
      await overwrite(file, old);
      throw error;
    });
    // The system drops the set-id bits at a write.
    if (opened.mode & 0o6000) await file.chmod(opened.mode);
  } finally {
    await file.close();
    await rm(versions, { force: true });
  }
}

async function overwrite(file: FileHandle, content: Buffer): Promise<void> {
  for (let at = 0; at < content.length; ) at += (await file.write(content, at, content.length - at, at)).bytesWritten;
  await file.truncate(content.length);
  await file.sync();
}

/** Mends a write in place that was cut short, and puts the file out of reach of a frozen worker that has it open. */
async function abandonWriteInPlace(run: ChangeRun): Promise<void> {
  const { intent, target, versions } = run;
  const both = await readFile(versions).catch(ignoreMissing);
  let current = both && (await readRegularFile(target, intent.path).catch(() => undefined));
  if (both && current) {
    const start = both.indexOf("\n") + 1;
    const end = start + Number(both.toString("latin1", 0, start));
    const [old, wanted] = [both.subarray(start, end), both.subarray(end)];
    const isTorn =
      computeContentVersion(wanted) === intent.after &&
      ![old, wanted].some((whole) => current?.equals(whole)) &&
      current.length >= Math.min(old.length, wanted.length) &&
      current.every((byte, at) => byte === old[at] || byte === wanted[at]);
    if (isTorn) {
      const file = await open(target, IN_PLACE);
      await overwrite(file, old).finally(() => file.close());
      current = old;
    }
    await replaceByRename(run, current);
  }
  await rm(versions, { force: true });
}
