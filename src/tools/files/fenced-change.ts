// Changes one path by a single rename, through a staging directory that belongs to one run of one call.
// Recovery removes that directory, so a worker that froze just before its rename wakes to find nothing to rename.
import { createHash } from "node:crypto";
import { access, lstat, mkdir, readlink, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { z } from "zod";
import { sessionDirOf } from "../../config/home.js";
import { pathWithin } from "../../domain/containment.js";
import { HoldfastError } from "../../domain/errors.js";
import { digestOf } from "../../domain/ids.js";
import { createSynced, STAGING_PREFIX, syncDirectory, unlessMissing } from "../../workspace/disk.js";
import type { ClearedCall, RunOutcome } from "../tool.js";
import { MAX_FILE_BYTES, readWhole } from "./content.js";
import { fault } from "./faults.js";
import { type FileScope, locate, type Place } from "./locate.js";
import { sandboxLimitsOf } from "./sandbox-limits.js";

export const ABSENT = "absent";

/** What the journal keeps of a change before it starts. `before` and `after` are versions of the path. */
const intentSchema = z.object({ path: z.string(), before: z.string(), after: z.string(), report: z.string() });

export type Intent = z.infer<typeof intentSchema>;

export const versionOfContent = (content: Buffer): string => createHash("sha256").update(content).digest("hex");

export async function versionAt(hostPath: string): Promise<string> {
  const stats = await lstat(hostPath).catch(unlessMissing);
  if (!stats) return ABSENT;
  if (stats.isSymbolicLink()) return `link ${await readlink(hostPath)}`;
  if (stats.isFile() && stats.size <= MAX_FILE_BYTES) return versionOfContent(await readWhole(hostPath, hostPath));
  return `inode ${stats.ino} ${stats.size} ${stats.mtimeMs}`;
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
  return {
    intent,
    target,
    stagingDir: join(dirname(target), STAGING_PREFIX + name),
    fence: join(sessionDirOf(scope.home, scope.sessionId), "fences", name),
  };
}

/** Puts `content` at the prepared path, or removes the path if there is none. */
export async function applyChange(
  scope: FileScope,
  call: ClearedCall<unknown>,
  content: Buffer | undefined,
): Promise<RunOutcome> {
  const { intent, target, stagingDir, fence } = runOf(scope, call);
  const staged = join(stagingDir, "file");
  const requireUnfenced = async (): Promise<void> => {
    if (await access(fence).then(() => true, unlessMissing)) {
      throw new HoldfastError("lease_lost", "Another worker has taken over this call.");
    }
  };
  await requireUnfenced();
  await mkdir(stagingDir, { recursive: true });
  try {
    if (content) {
      const existing = await lstat(target).catch(unlessMissing);
      await createSynced(staged, content, { exactMode: existing && existing.mode & 0o777, owner: existing });
    }
    // Checked after staging: recovery sets the fence and then removes the staging, so one of the two stops this run.
    await requireUnfenced();
    if ((await versionAt(target)) !== intent.before) throw changedMeanwhile(intent.path);
    await (content ? rename(staged, target) : rename(target, staged));
  } catch (error) {
    await requireUnfenced();
    throw error;
  } finally {
    // What a deleted directory holds may resist removal. It is out of the way, and in no snapshot.
    await rm(stagingDir, { recursive: true, force: true }).catch(() => {});
  }
  await syncDirectory(dirname(target));
  return { kind: "finished", text: intent.report };
}

export const changedMeanwhile = (path: string): HoldfastError =>
  fault(`${path} was changed by someone else just now, so nothing was done; read it again.`);

export async function recoverChange(scope: FileScope, call: ClearedCall<unknown>): Promise<RunOutcome> {
  const { intent, target, stagingDir, fence } = runOf(scope, call);
  await mkdir(dirname(fence), { recursive: true, mode: 0o700 });
  await writeFile(fence, "");
  await rm(stagingDir, { recursive: true, force: true, maxRetries: 3 }).catch(unlessMissing);
  const version = await versionAt(target);
  if (version === intent.after) return { kind: "finished", text: intent.report };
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
