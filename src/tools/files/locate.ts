// Turns a path from the model into a place that the file tools may touch.
import { lstat, readlink, realpath } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, normalize, resolve } from "node:path";
import { z } from "zod";
import { FILES_MOUNT, filesDirectory } from "../../config/home.js";
import { pathWithin } from "../../domain/containment.js";
import type { Effect } from "../../domain/effect.js";
import { LIMITS } from "../../domain/limits.js";
import { ignoreMissing } from "../../os/files.js";
import type { ToolScope } from "../tool.js";
import { explainFor, fault } from "./faults.js";
import { sandboxLimitsOf } from "./sandbox-limits.js";

export type FileScope = Pick<
  ToolScope,
  "home" | "sessionId" | "workspaceDir" | "mayRead" | "mayWrite" | "history" | "masked" | "agent" | "environment"
>;

export const pathSchema = z
  .string()
  .max(LIMITS.files.pathChars)
  .refine((path) => !path.includes("\0"), "A path cannot hold a NUL character");

export interface Place {
  area: "workspace" | "mount";
  /** The real directory of the area. */
  root: string;
  /** Absolute, with symlinks resolved. */
  hostPath: string;
  /** Relative to `root`; "" for the root itself. */
  path: string;
  /** Holdfast's home, where it lies inside the area. */
  offLimits: string | undefined;
}

/** How the tools name a path in their results. The same text is valid as an argument. */
export const shownIn = ({ area }: Place, path: string): string =>
  area === "mount" ? join(FILES_MOUNT, path) : path || ".";

export const readEffectOf = (place: Place): Effect =>
  place.area === "mount" ? { kind: "none" } : { kind: "read", path: place.path || "." };

/** With `keepLink`, a symlink at the end of the path is itself the place. */
export function locate(scope: FileScope, given: string, { keepLink = false } = {}): Promise<Place> {
  return findPlace(scope, given, keepLink).catch(explainFor(given));
}

async function findPlace(scope: FileScope, given: string, keepLink: boolean): Promise<Place> {
  const mounted = isAbsolute(given) ? pathWithin(FILES_MOUNT, given) : undefined;
  const area = mounted === undefined ? "workspace" : "mount";
  const root = await followLinks(area === "mount" ? filesDirectory(scope.home, scope.sessionId) : scope.workspaceDir);
  const named = mounted === undefined ? await nameOnHost(root, given) : join(root, mounted);
  const isKeptLink = keepLink && (await lstat(named).catch(ignoreMissing))?.isSymbolicLink();
  const hostPath = isKeptLink ? join(await followLinks(dirname(named)), basename(named)) : await followLinks(named);
  const path = pathWithin(root, hostPath);
  if (path === undefined) {
    throw fault(`${given} leads outside the workspace, and file tools work only inside it (${scope.workspaceDir}).`);
  }
  const home = await followLinks(scope.home);
  const offLimits = pathWithin(root, home) === undefined ? undefined : home;
  if (offLimits && pathWithin(offLimits, hostPath) !== undefined) {
    throw fault(`${given} belongs to Holdfast's own home, which file tools do not touch.`);
  }
  if (area === "workspace" && sandboxLimitsOf(scope).hidden.some((each) => pathWithin(each, hostPath) !== undefined)) {
    throw fault(`The sandbox hides ${given}; work without it.`);
  }
  return { area, root, hostPath, path, offLimits };
}

/** `/src/a.js` means the workspace's `src`, but `/etc/x` is a real path unless the workspace has an `etc`. */
async function nameOnHost(root: string, given: string): Promise<string> {
  if (given === "~" || given.startsWith("~/")) {
    throw fault(`${given} starts with ~, which file tools do not expand; give a path inside the workspace.`);
  }
  if (!isAbsolute(given)) return resolve(root, given);
  const path = normalize(given);
  const first = path.split("/")[1];
  if (!first) return root;
  if (pathWithin(root, await followLinks(path).catch(() => path)) !== undefined) return resolve(path);
  if (pathWithin(root, path) !== undefined) return resolve(path);
  const exists = (at: string) => lstat(at).then(() => true, ignoreMissing);
  const isRealPath = (await exists(`/${first}`)) && !(await exists(join(root, first)));
  return isRealPath ? resolve(path) : resolve(root, `.${path}`);
}

/** Like `realpath`, but the end of the path, or of a dangling link, need not exist. */
async function followLinks(path: string, linksFollowed = 0): Promise<string> {
  const real = await realpath(path).catch(ignoreMissing);
  if (real) return real;
  const candidate = join(await followLinks(dirname(path), linksFollowed), basename(path));
  const target = await readlink(candidate).catch(() => undefined);
  if (target === undefined) return candidate;
  if (linksFollowed >= LIMITS.files.links) throw Object.assign(new Error("Too many links"), { code: "ELOOP" });
  return followLinks(resolve(dirname(candidate), target), linksFollowed + 1);
}
