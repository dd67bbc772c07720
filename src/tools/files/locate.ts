// Turns a path from the model into a location that the file tools may touch.
import { lstat, readlink, realpath } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, normalize, relative, resolve } from "node:path";
import { z } from "zod";
import { FILES_MOUNT, filesDirectory } from "../../config/home.js";
import type { Effect } from "../../domain/effect.js";
import { LIMITS } from "../../domain/limits.js";
import { isWithin, pathWithin } from "../../domain/paths.js";
import { pathExists } from "../../os/file-tree.js";
import { ignoreMissing } from "../../os/files.js";
import { createPathResolver, listPrivatePaths } from "../../shell/sandbox/layout.js";
import { TEMP_MOUNT, tempDirectory } from "../../shell/sandbox/sandbox.js";
import { hostTempDirectory, makeOwnDirectory } from "../../shell/temp-directory.js";
import type { ToolScope } from "../tool.js";
import { explainSystemError, toolError } from "./errors.js";

export type FileScope = Pick<
  ToolScope,
  "home" | "sessionId" | "workspaceDir" | "mayRead" | "mayWrite" | "history" | "masked" | "agent" | "environment"
>;

export const pathSchema = z
  .string()
  .max(LIMITS.files.pathChars)
  .refine((path) => !path.includes("\0"), "A path cannot hold a NUL character");

export interface FileLocation {
  /** `temp` is the directory that commands have as TMPDIR. */
  area: "workspace" | "mount" | "temp";
  /** The real directory of the area. */
  root: string;
  /** How results name `root`. */
  shownRoot: string;
  /** Absolute, with symlinks resolved. */
  hostPath: string;
  /** Relative to `root`; "" for the root itself. */
  path: string;
  /** Holdfast's home, where it lies inside the area. */
  innerHome: string | undefined;
}

/** With `keepLink`, a symlink at the end of the path is itself the location. */
export function locate(scope: FileScope, given: string, { keepLink = false } = {}): Promise<FileLocation> {
  return resolveLocation(scope, given, keepLink).catch(explainSystemError(given));
}

export async function locateWritable(
  scope: FileScope,
  given: string,
  { keepLink = false } = {},
): Promise<FileLocation> {
  const location = await locate(scope, given, { keepLink });
  if (location.area === "mount") throw toolError(`${given} is read-only; write inside the workspace instead.`);
  if (location.path === "")
    throw toolError(
      `${given} is the ${location.area === "temp" ? "temp directory" : "workspace"} itself; name something inside it.`,
    );
  if (location.innerHome && pathWithin(location.hostPath, location.innerHome) !== undefined) {
    throw toolError(`${given} holds Holdfast's own home, which file tools do not touch.`);
  }
  const overlaps = (kept: string) =>
    (pathWithin(kept, location.hostPath) ?? pathWithin(location.hostPath, kept)) !== undefined;
  const { readOnly, hidden } = loadSandboxLimits(scope);
  if ([...readOnly, ...hidden].some(overlaps)) {
    throw toolError(`The sandbox does not let ${given} be changed; tell the user if it must be.`);
  }
  return location;
}

/** How the tools name a path in their results. The same text is valid as an argument. */
export const formatPath = ({ shownRoot }: FileLocation, path: string): string => join(shownRoot, path);

/** How policy knows a location. */
const toEffectPath = (location: FileLocation): { path: string; hostPath?: string } =>
  location.area === "temp"
    ? { path: join("/tmp", location.path), hostPath: location.hostPath }
    : { path: location.path || "." };

export const toReadEffect = (location: FileLocation): Effect =>
  location.area === "mount" ? { kind: "none" } : { kind: "read", ...toEffectPath(location) };

export const toWriteEffect = ({ agent }: FileScope, location: FileLocation): Effect & { kind: "write" } => ({
  kind: "write",
  ...toEffectPath(location),
  ...(location.area === "temp" && !agent.sandbox && { unconfined: true }),
});

/** The ways in which an absolute path can begin. */
export const listAreaPrefixes = (scope: FileScope): string[] => [
  scope.workspaceDir,
  FILES_MOUNT,
  ...listTempPrefixes(scope),
];

/** Where the session's commands have their TMPDIR on this host, and the path at which a sandbox mounts it. */
export const findTempDirectory = ({ agent, home, sessionId }: FileScope): { dir: string; mount?: string } =>
  agent.sandbox
    ? { dir: tempDirectory(home, sessionId), mount: TEMP_MOUNT }
    : { dir: hostTempDirectory(home, sessionId) };

function listTempPrefixes(scope: FileScope): string[] {
  const { dir, mount } = findTempDirectory(scope);
  return [dir, "$TMPDIR", ...(mount ? [mount] : [])];
}

/** The part of a path that lies below the session's temp directory. */
function findInTemp(scope: FileScope, given: string): string | undefined {
  const path = normalize(given.replace(/^\$\{TMPDIR\}/, () => "$TMPDIR"));
  const prefix = listTempPrefixes(scope).find((each) => isWithin(each, path));
  if (prefix === undefined) return undefined;
  const below = relative(prefix, path);
  // Of a workspace that lies in /tmp itself, commands see the way there and not the temp directory.
  const toWorkspace = prefix === TEMP_MOUNT ? pathWithin(prefix, scope.workspaceDir) : undefined;
  return toWorkspace === "" || toWorkspace?.split("/")[0] === below.split("/")[0] ? undefined : below;
}

function openArea(scope: FileScope, area: FileLocation["area"]): { dir: string; shownRoot: string } {
  if (area === "workspace") return { dir: scope.workspaceDir, shownRoot: "." };
  if (area === "mount") return { dir: filesDirectory(scope.home, scope.sessionId), shownRoot: FILES_MOUNT };
  const { dir, mount } = findTempDirectory(scope);
  if (!makeOwnDirectory(dir)) throw toolError(`The temp directory ${dir} cannot be used; work in the workspace.`);
  return { dir, shownRoot: mount ?? dir };
}

async function resolveLocation(scope: FileScope, given: string, keepLink: boolean): Promise<FileLocation> {
  const mounted = isAbsolute(given) ? pathWithin(FILES_MOUNT, given) : undefined;
  const below = mounted ?? findInTemp(scope, given);
  const area = below === undefined ? "workspace" : mounted === undefined ? "temp" : "mount";
  const { dir, shownRoot } = openArea(scope, area);
  const root = await followLinks(dir);
  const named = below === undefined ? await toAbsolutePath(root, given) : join(root, below);
  const isKeptLink = keepLink && (await lstat(named).catch(ignoreMissing))?.isSymbolicLink();
  const hostPath = isKeptLink ? join(await followLinks(dirname(named)), basename(named)) : await followLinks(named);
  const path = pathWithin(root, hostPath);
  if (path === undefined) {
    throw toolError(
      `${given} leads outside the workspace, and file tools work only inside it (${scope.workspaceDir}) and in $TMPDIR.`,
    );
  }
  const home = await followLinks(scope.home);
  const innerHome = pathWithin(root, home) === undefined ? undefined : home;
  if (innerHome && pathWithin(innerHome, hostPath) !== undefined) {
    throw toolError(`${given} belongs to Holdfast's own home, which file tools do not touch.`);
  }
  const hidden = area === "workspace" ? loadSandboxLimits(scope).hidden : [];
  if (hidden.some((each) => pathWithin(each, hostPath) !== undefined)) {
    throw toolError(`The sandbox hides ${given}; work without it.`);
  }
  return { area, root, shownRoot, hostPath, path, innerHome };
}

/** `/src/a.js` means the workspace's `src`, but `/etc/x` is a real path unless the workspace has an `etc`. */
async function toAbsolutePath(root: string, given: string): Promise<string> {
  if (given === "~" || given.startsWith("~/")) {
    throw toolError(`${given} starts with ~, which file tools do not expand; give a path inside the workspace.`);
  }
  if (!isAbsolute(given)) return resolve(root, given);
  const path = normalize(given);
  const first = path.split("/")[1];
  if (!first) return root;
  if (pathWithin(root, await followLinks(path).catch(() => path)) !== undefined) return resolve(path);
  if (pathWithin(root, path) !== undefined) return resolve(path);
  const isRealPath = (await pathExists(`/${first}`)) && !(await pathExists(join(root, first)));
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

/** Absolute paths in the workspace, with symlinks resolved. */
interface SandboxLimits {
  hidden: string[];
  readOnly: string[];
}

type SandboxScope = Pick<ToolScope, "agent" | "environment" | "workspaceDir">;

const limitsByTurn = new WeakMap<SandboxScope, SandboxLimits>();

/** File tools run in the worker, so they must keep by themselves to what the sandbox lets a command see and change. */
export function loadSandboxLimits(scope: SandboxScope): SandboxLimits {
  const limits = limitsByTurn.get(scope) ?? findSandboxLimits(scope);
  limitsByTurn.set(scope, limits);
  return limits;
}

function findSandboxLimits({ agent: { sandbox }, environment, workspaceDir }: SandboxScope): SandboxLimits {
  if (!sandbox) return { hidden: [], readOnly: [] };
  const { hidden = [], read_only: readOnly = [] } = sandbox === true ? {} : sandbox;
  const locateOnHost = createPathResolver(workspaceDir, environment);
  const inWorkspace = (paths: string[]): string[] =>
    paths.map((path) => locateOnHost(path).path).filter((path) => pathWithin(workspaceDir, path) !== undefined);
  return { hidden: inWorkspace([...listPrivatePaths(environment), ...hidden]), readOnly: inWorkspace(readOnly) };
}
