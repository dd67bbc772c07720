/**
 * bubblewrap can make only existing paths read-only, and placeholders would litter the workspace. So protected paths
 * that are missing before a command are looked for after it.
 */
import { lstatSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";
import { isWithin } from "../../domain/containment.js";
import { placeOf } from "./layout.js";

function isThere(path: string): boolean {
  try {
    return Boolean(lstatSync(path));
  } catch {
    return false;
  }
}

/** Where there is no repository, `git init` may make one, configuration and all. */
export function missingOf(workspaceDir: string, protectedPaths: readonly string[]): string[] {
  const hasRepository = isThere(join(workspaceDir, ".git"));
  return protectedPaths.filter(
    (path) => (hasRepository || !path.startsWith(".git/")) && !isThere(join(workspaceDir, path)),
  );
}

/** Renames those that now exist, so that nothing loads them and nothing is lost. Returns a remark on each. */
export function setAside(workspaceDir: string, wereMissing: readonly string[], suffix: string): string[] {
  return wereMissing.flatMap((name) => {
    const path = join(workspaceDir, name);
    if (!isThere(path)) return [];
    const remark = `${name} is protected configuration, which a sandboxed command may not create`;
    try {
      // A parent that has become a link may lead to a file of the user's.
      if (isWithin(workspaceDir, placeOf(dirname(path)).path)) {
        renameSync(path, `${path}${suffix}`);
        return [`[${remark}. It was renamed to ${name}${suffix}.]`];
      }
    } catch {
      // Said below.
    }
    return [`[${remark}. It could not be renamed; tell the user.]`];
  });
}
