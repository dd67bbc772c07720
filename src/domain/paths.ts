import { dirname, isAbsolute, relative } from "node:path";

/** `path` relative to `root` ("" for the root itself), or undefined if it lies outside. Compares text only. */
export function pathWithin(root: string, path: string): string | undefined {
  const inner = relative(root, path);
  return inner === ".." || inner.startsWith("../") || isAbsolute(inner) ? undefined : inner;
}

/** The same question, for absolute paths that are already normal. */
export const isWithin = (root: string, path: string): boolean =>
  `${path}/`.startsWith(root.endsWith("/") ? root : `${root}/`);

/** The directory, then each one above it. */
export const withAncestors = (dir: string): string[] =>
  dirname(dir) === dir ? [dir] : [dir, ...withAncestors(dirname(dir))];
