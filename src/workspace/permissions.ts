// A git tree says only whether a file is executable. Any other permissions are noted beside the ledger, so that a
// private file or directory does not come back readable by all.
import { createHash } from "node:crypto";
import { appendFile, readFile } from "node:fs/promises";
import { join } from "node:path";
import { ignoreMissing as unlessMissing } from "../os/files.js";
import type { ObjectStore } from "./object-store.js";
import type { RawPath } from "./raw-path.js";

/** What a umask of 022 or 002 gives. */
const USUAL = new Set([0o644, 0o755, 0o664, 0o775]);

/** Stands for the content of a directory. */
export const DIRECTORY = "directory";

interface FileVersion {
  path: RawPath;
  oid: string;
}

export type FilePermissions = FileVersion & { bits: number };

/** A digest, so that no name outlives its session here. */
const keyFor = ({ path, oid }: FileVersion): string =>
  createHash("sha1")
    .update(oid + path, "latin1")
    .digest("hex");

export async function notePermissions(store: ObjectStore, files: readonly FilePermissions[]): Promise<void> {
  const lines = files.flatMap((file) => (USUAL.has(file.bits) ? [] : `\n${keyFor(file)} ${file.bits.toString(8)};`));
  if (lines.length > 0) await appendFile(join(store.dir, "permissions"), lines.join(""));
}

/** Gives a file's permission bits as last noted, or undefined if they were the usual ones. */
export async function loadPermissions(store: ObjectStore): Promise<(file: FileVersion) => number | undefined> {
  const text = (await readFile(join(store.dir, "permissions"), "latin1").catch(unlessMissing)) ?? "";
  const noted = new Map(
    [...text.matchAll(/^(\w{40}) (\d+);$/gm)].map(([, key, bits = ""]) => [key, Number.parseInt(bits, 8)]),
  );
  return (file) => (noted.size === 0 ? undefined : noted.get(keyFor(file)));
}
