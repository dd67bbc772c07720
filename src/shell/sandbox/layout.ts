import { existsSync, realpathSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { isWithin } from "../../domain/containment.js";
import type { SandboxDefinition } from "../../domain/sandbox-definition.js";
import { accountHome, privatePathsOf } from "./private-paths.js";

export interface SandboxScope {
  home: string;
  sessionId: string;
  /** Absolute, with symlinks resolved. */
  workspaceDir: string;
  definition: SandboxDefinition;
  /** Workspace-relative paths that stay read-only, beyond the usual ones. */
  protectedPaths: readonly string[];
  /** Everything in the sandbox is killed when the process that started it ends. */
  diesWithParent?: boolean;
}

export interface Place {
  /** With symlinks resolved. */
  path: string;
  kind: "directory" | "file" | "missing";
}

/** What a sandbox shows. Everything that it does not name can be read and not written. */
export interface Layout {
  workspaceDir: string;
  tempDir: string;
  hasNetwork: boolean;
  diesWithParent?: boolean;
  /** None lies within another, but the workspace may lie within one. */
  hiddenOutside: Place[];
  hiddenInside: Place[];
  /** In the workspace. */
  readOnly: Place[];
  /** Workspace directories above a hidden or read-only place. Renaming one would carry the place out of its rule. */
  pinned: string[];
}

export function placeOf(path: string): Place {
  try {
    const real = realpathSync.native(path);
    return { path: real, kind: statSync(real).isDirectory() ? "directory" : "file" };
  } catch {
    return { path, kind: "missing" };
  }
}

export const hasNoLink = (path: string): boolean => placeOf(path).path === path;

/** Reads a path as a definition gives it: absolute, under `~/`, or relative to the workspace. */
export function locatorOf(
  workspaceDir: string,
  environment: Readonly<Record<string, string>>,
): (path: string) => Place {
  const userHome = environment.HOME ?? accountHome() ?? "/";
  return (path) => placeOf(/^~(\/|$)/.test(path) ? join(userHome, path.slice(1)) : resolve(workspaceDir, path));
}

export function layoutOf(scope: SandboxScope, tempDir: string, environment: Readonly<Record<string, string>>): Layout {
  const { workspaceDir, definition } = scope;
  const locate = locatorOf(workspaceDir, environment);
  const isInside = ({ path }: Place): boolean => isWithin(workspaceDir, path);

  const hidden = [scope.home, ...privatePathsOf(environment), ...(definition.hidden ?? [])].map(locate);
  const hiddenInside = outermost(hidden.filter(isInside));
  // In a linked worktree, `.git` is a file that names the repository.
  const gitPaths = locate(".git").kind === "file" ? [".git"] : [".git/modules", ".git/worktrees"];
  const readOnly = outermost(
    [...scope.protectedPaths, ...gitPaths, ...(definition.read_only ?? [])].map(locate).filter(isInside),
  ).filter(({ path }) => !hiddenInside.some((place) => isWithin(place.path, path)));

  const pinned = new Set<string>();
  for (const { path } of [...hiddenInside, ...readOnly]) {
    for (let above = dirname(path); above.length > workspaceDir.length; above = dirname(above)) {
      if (existsSync(above)) pinned.add(above);
    }
  }
  return {
    workspaceDir,
    tempDir,
    hasNetwork: definition.network ?? false,
    diesWithParent: scope.diesWithParent,
    hiddenOutside: outermost(hidden.filter((place) => !isInside(place))),
    hiddenInside,
    readOnly,
    pinned: [...pinned].sort(),
  };
}

function outermost(places: readonly Place[]): Place[] {
  const kept: Place[] = [];
  for (const place of places.toSorted((a, b) => a.path.length - b.path.length)) {
    if (!kept.some(({ path }) => isWithin(path, place.path))) kept.push(place);
  }
  return kept;
}
