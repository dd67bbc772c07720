// Changes one path so that recovery can tell what happened, and can stop a worker that froze and wakes late.
// A new file and a deletion are one rename through a staging directory, which recovery removes. An existing file is
// written in place, since a rename would cost it its hard links, attributes and bind mounts.
import { createHash } from "node:crypto";
import {
  access,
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
import { dirname, join } from "node:path";
import { z } from "zod";
import { sessionDirectory } from "../../config/home.js";
import { pathWithin } from "../../domain/containment.js";
import { HoldfastError, systemCodeOf } from "../../domain/errors.js";
import { digestOf } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import { createFileSynced, ignoreMissing, syncDirectory } from "../../os/files.js";
import { makeStagingDir, STAGING_PREFIX } from "../../workspace/staging.js";
import type { ClearedCall, RunOutcome } from "../tool.js";
import { readWhole } from "./content.js";
import { fault } from "./faults.js";
import { type FileScope, locate, type Place } from "./locate.js";
import { sandboxLimitsOf } from "./sandbox-limits.js";

const IN_PLACE = constants.O_RDWR | constants.O_NOFOLLOW | constants.O_NONBLOCK;

export const ABSENT = "absent";

/** What the journal keeps of a change before it starts. `before` and `after` are versions of the path. */
const intentSchema = z.object({
  path: z.string(),
  before: z.string(),
  after: z.string(),
  report: z.string(),
  /** Set for a write in place: the other names of the file. */
  links: z.array(z.string()).optional(),
});

export type Intent = z.infer<typeof intentSchema>;

export const versionOfContent = (content: Buffer): string => createHash("sha256").update(content).digest("hex");

/** The version of a link, a directory, or a file that is very large or unreadable is not a digest of content. */
export const isContentVersion = (version: string): boolean => !/^(link|inode) /.test(version);

export async function versionAt(hostPath: string): Promise<string> {
  const stats = await lstat(hostPath).catch(ignoreMissing);
  if (!stats) return ABSENT;
  if (stats.isSymbolicLink()) return `link ${await readlink(hostPath)}`;
  const isSmall = stats.isFile() && stats.size <= LIMITS.files.fileBytes;
  const content =
    isSmall &&
    (await readWhole(hostPath, hostPath).catch((error: unknown) => {
      if (systemCodeOf(error) !== "EACCES") throw error;
    }));
  return content ? versionOfContent(content) : `inode ${stats.ino} ${stats.size} ${stats.mtimeMs}`;
}

export async function locateWritable(scope: FileScope, given: string, options?: { keepLink: boolean }): Promise<Place> {
  const place = await locate(scope, given, options);
  if (place.area === "mount") throw fault(`${given} is read-only; write inside the workspace instead.`);
  if (place.path === "") throw fault(`${given} is the workspace itself; name something inside it.`);
  if (place.offLimits && pathWithin(place.hostPath, place.offLimits) !== undefined) {
    throw fault(`${given} holds Holdfast's own home, which file tools do not touch.`);
  }
  const overlaps = (kept: string) =>
    (pathWithin(kept, place.hostPath) ?? pathWithin(place.hostPath, kept)) !== undefined;
  const { readOnly, hidden } = sandboxLimitsOf(scope);
  if ([...readOnly, ...hidden].some(overlaps)) {
    throw fault(`The sandbox does not let ${given} be changed; tell the user if it must be.`);
  }
  return place;
}

function runOf(scope: FileScope, call: ClearedCall<unknown>) {
  const intent = intentSchema.parse(call.prepared);
  const name = digestOf([scope.sessionId, call.id, call.runNumber]).slice(0, 24);
  const target = join(scope.workspaceDir, intent.path);
  const fence = join(sessionDirectory(scope.home, scope.sessionId), "fences", name);
  return {
    intent,
    target,
    stagingDir: join(dirname(target), STAGING_PREFIX + name),
    fence,
    versions: `${fence}.versions`,
  };
}

type Run = ReturnType<typeof runOf>;

async function requireUnfenced({ fence }: Run): Promise<void> {
  if (await access(fence).then(() => true, ignoreMissing)) {
    throw new HoldfastError("lease_lost", "Another worker has taken over this call.");
  }
}

/** Puts `content` at the prepared path, or removes the path if there is none. */
export async function applyChange(
  scope: FileScope,
  call: ClearedCall<unknown>,
  content: Buffer | undefined,
): Promise<RunOutcome> {
  const run = runOf(scope, call);
  await requireUnfenced(run);
  // Asked when all is ready: recovery sets the fence and then takes away what is ready, so one of the two stops this run.
  const lastCheck = async (): Promise<void> => {
    await requireUnfenced(run);
    if ((await versionAt(run.target)) !== run.intent.before) throw changedMeanwhile(run.intent.path);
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

async function replaceByRename(
  { target, stagingDir }: Run,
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
    await rm(staged, { recursive: true, force: true })
      .then(() => rm(stagingDir, { recursive: true }))
      .catch(() => {});
  }
  await syncDirectory(dirname(target));
}

/** Both versions are on disk first, so that recovery can tell a write that was cut short from someone's edit. */
async function writeInPlace(run: Run, content: Buffer, lastCheck: () => Promise<void>): Promise<void> {
  const { intent, target, versions } = run;
  const file = await open(target, IN_PLACE);
  try {
    const old = await file.readFile();
    await mkdir(dirname(versions), { recursive: true, mode: 0o700 });
    await createFileSynced(versions, Buffer.concat([Buffer.from(`${old.length}\n`), old, content]), { mode: 0o600 });
    await lastCheck();
    const [opened, named] = [await file.stat(), await lstat(target)];
    if (opened.ino !== named.ino || opened.nlink !== 1 + (intent.links?.length ?? 0))
      throw changedMeanwhile(intent.path);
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
async function abandonWriteInPlace(run: Run): Promise<void> {
  const { intent, target, versions } = run;
  const both = await readFile(versions).catch(ignoreMissing);
  let current = both && (await readWhole(target, intent.path).catch(() => undefined));
  if (both && current) {
    const start = both.indexOf("\n") + 1;
    const end = start + Number(both.toString("latin1", 0, start));
    const [old, wanted] = [both.subarray(start, end), both.subarray(end)];
    const isTorn =
      versionOfContent(wanted) === intent.after &&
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

export const changedMeanwhile = (path: string): HoldfastError =>
  fault(`${path} was changed by someone else just now, so nothing was done; read it again.`);

export async function recoverChange(scope: FileScope, call: ClearedCall<unknown>): Promise<RunOutcome> {
  const run = runOf(scope, call);
  const { intent, target, stagingDir, fence } = run;
  await mkdir(dirname(fence), { recursive: true, mode: 0o700 });
  await writeFile(fence, "");
  await rm(stagingDir, { recursive: true, force: true, maxRetries: 3 }).catch(ignoreMissing);
  await abandonWriteInPlace(run);
  const version = await versionAt(target);
  if (version === intent.after) {
    if (version !== ABSENT && (await scope.history.seenVersion(intent.path)) === intent.before)
      scope.history.noteSeen(intent.path, version);
    return { kind: "finished", text: intent.report };
  }
  if (version === intent.before) return { kind: "not_started" };
  const explanation = `The worker stopped while changing ${intent.path}, and someone else has changed it since.`;
  return { kind: "unknown", explanation };
}

/** The prepared change, provided that the path still leads where it did. */
export function intentAt(place: Place, call: ClearedCall<unknown>): Intent {
  const intent = intentSchema.parse(call.prepared);
  if (intent.path !== place.path) throw changedMeanwhile(intent.path);
  return intent;
}
