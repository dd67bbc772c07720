import { randomUUID } from "node:crypto";
import { access, constants, mkdir, realpath, rename, rm, stat } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { pathWithin } from "../domain/containment.js";
import { HoldfastError, systemCodeOf } from "../domain/errors.js";
import { syncDirectory, ignoreMissing as unlessMissing } from "../os/files.js";
import { cloneInto } from "./clone.js";

interface ManagedWorkspaceRequest {
  dir: string;
  repo?: string;
  /** A branch, a tag or a commit. */
  ref?: string;
  /** What git sees while it clones. `HOME` and `SSH_AUTH_SOCK` bring the user's credentials. */
  environment: Readonly<Record<string, string>>;
  signal?: AbortSignal;
}

/** Makes the directory, empty or cloned, unless it is there already. It appears whole or not at all. */
export function createManagedWorkspace({ dir, repo, ...options }: ManagedWorkspaceRequest): Promise<void> {
  return createWhole(dir, async (partial) => {
    if (repo !== undefined) await cloneInto(partial, { repo, ...options });
  });
}

export async function createWhole(dir: string, fill: (partial: string) => Promise<void>): Promise<void> {
  const exists = () => stat(dir).then(() => true, unlessMissing);
  if (await exists()) return;
  const parent = dirname(dir);
  const partials = join(parent, `.${basename(dir)}.partial`);
  const partial = join(partials, randomUUID());
  await mkdir(partial, { recursive: true, mode: 0o700 });
  try {
    await fill(partial);
    // A rename would replace an empty directory that another caller has just made.
    if (!(await exists())) await rename(partial, dir);
    await syncDirectory(parent);
  } catch (error) {
    await rm(partial, { recursive: true, force: true });
    if (!(await exists())) throw error;
  }
  // Attempts that crashed left theirs here. One that is still writing removes its own.
  await rm(partials, { recursive: true, force: true }).catch(() => {});
}

/** The real path of a directory that a user asks to have worked in place. */
export async function checkUserDirectory(path: string, home: string): Promise<string> {
  const refuse = (fault: string) => new HoldfastError("invalid_workspace", `The workspace ${path} ${fault}.`);
  if (!isAbsolute(path) || path.includes("\0")) throw refuse("is not an absolute path; give the whole path");
  const real = await realpath(path).catch((error: unknown) => {
    const missing = systemCodeOf(error) === "ENOENT" || systemCodeOf(error) === "ENOTDIR";
    throw refuse(missing ? "does not exist; create it or check the path" : "cannot be opened; check the path");
  });
  if (!(await stat(real)).isDirectory()) throw refuse("is not a directory; name the directory that holds it");
  if (real === "/") throw refuse("is the root of the file system; name a project's directory");
  if (pathWithin(await realpath(home).catch(() => resolve(home)), real) !== undefined) {
    throw refuse("is part of Holdfast's home; name another directory, or continue the session that owns it");
  }
  await access(real, constants.R_OK | constants.X_OK).catch(() => {
    throw refuse("cannot be read; check its permissions");
  });
  return real;
}
