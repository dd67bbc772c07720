import { posix } from "node:path";
import picomatch from "picomatch";
import type { Match } from "./command-match.js";

const MAX_TAILS = 16;

/** One spelling for all that a file system may take as the same path. */
export function foldPath(path: string): string {
  const folded = path
    .replace(/\p{Cf}/gu, "")
    .normalize("NFC")
    .toUpperCase()
    .toLowerCase();
  return posix.normalize(folded).replace(/(?<=.)\/$/, "");
}

export const isOutside = (path: string): boolean => /^(?:\/|~|\.\.(?:\/|$))/.test(path);

export const isWithin = (path: string, dir: string): boolean =>
  dir === "." || (path.startsWith(dir) && (path[dir.length] ?? "/") === "/");

export const relativeTo = (workspaceDir: string | undefined, path: string): string =>
  workspaceDir && isWithin(path, workspaceDir) ? `.${path.slice(workspaceDir.length)}` : path;

/** Through `..`, `~` or a link, a path from outside may lead into the workspace at any of its parts. */
export function tailsOf(path: string): string[] {
  const parts = path.split("/");
  const tails = parts.slice(-MAX_TAILS).map((_part, index) => parts.slice(-index - 1).join("/"));
  return tails.filter((tail) => tail && !isOutside(tail));
}

/** `recursive` when everything below the path is touched too. */
export type PathPattern = (path: string, recursive?: boolean) => Match;

/** As in `.gitignore`: a pattern with no slash matches at any depth, and a directory covers what is in it. */
export function pathPatternOf(glob: string): PathPattern {
  const anchored = glob.replace(/\/$/, "").includes("/");
  const pattern = anchored ? foldPath(glob.replace(/^\//, "")) : `**/${foldPath(glob)}`;
  const test = picomatch([pattern, `${pattern}/**`], { dot: true, nonegate: true, noextglob: true, flags: "s" });
  const { base } = picomatch.scan(pattern);
  return (unfolded, recursive) => {
    const path = foldPath(unfolded);
    if (isOutside(path)) return !tailsOf(path).some((tail) => test(tail)) ? "no" : anchored ? "maybe" : "yes";
    if (test(path)) return "yes";
    if (!recursive) return "no";
    return base && isWithin(base, path) ? "yes" : isWithin(path, base || ".") ? "maybe" : "no";
  };
}
