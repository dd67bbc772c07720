import { isUtf8 } from "node:buffer";

/** A workspace-relative path with one character for each byte, because a file's name need not be UTF-8. */
export type RawPath = string;

export const toRawPath = (text: string): RawPath => Buffer.from(text).toString("latin1");

export const toHostPath = (root: string, path: RawPath): Buffer => Buffer.from(`${toRawPath(root)}/${path}`, "latin1");

const quoteLikeGit = (path: RawPath): string =>
  `"${path.replace(/[^ -~]|["\\]/g, (byte) => `\\${byte.charCodeAt(0).toString(8).padStart(3, "0")}`)}"`;

/** The path as people and the API see it. One that is not UTF-8 is quoted as git would, so no two look alike. */
export function formatRawPath(path: RawPath): string {
  const bytes = Buffer.from(path, "latin1");
  return isUtf8(bytes) && !path.startsWith('"') ? bytes.toString() : quoteLikeGit(path);
}

/** The path as it stands in the header of a diff. */
export function formatDiffPath(path: RawPath): string {
  const shown = formatRawPath(path);
  return /[\p{Cc}"\\]/u.test(shown) ? quoteLikeGit(path) : shown;
}

/** The directories above a path, outermost first. */
export function parentDirectories(path: RawPath): RawPath[] {
  return [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));
}

/** Where case is folded, git still finds `a` after it was renamed to `A`, and lists only the new name. */
export function withOtherSpellings(paths: readonly RawPath[], candidates: readonly RawPath[]): RawPath[] {
  const fold = (path: RawPath): string => formatRawPath(path).normalize().toLowerCase();
  const folded = new Set(paths.map(fold));
  return [...new Set([...paths, ...candidates.filter((path) => folded.has(fold(path)))])];
}

export const splitRecords = (output: Buffer): string[] => output.toString("latin1").split("\0").slice(0, -1);

export const joinRecords = (records: readonly string[]): Buffer[] => [
  Buffer.from(records.map((record) => `${record}\0`).join(""), "latin1"),
];
