// Git LFS keeps content beside git's objects, in files named by their SHA-256, so no clone or fetch carries it.
import { createHash, randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { lstat, mkdir, rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { copyTree, listDirectory, pathExists, removeTree } from "../os/file-tree.js";

export const LFS_OBJECTS = "lfs/objects";

/** Gives one git directory the content that only the other has. An agent wrote that, so each digest is checked. */
export async function copyNewLfsObjects(from: string, to: string): Promise<void> {
  for await (const oid of listObjects(join(from, LFS_OBJECTS))) {
    const path = join(LFS_OBJECTS, oid.slice(0, 2), oid.slice(2, 4), oid);
    if (await pathExists(join(to, path))) continue;
    const draft = join(to, "lfs", "tmp", randomUUID());
    for (const file of [draft, join(to, path)]) await mkdir(dirname(file), { recursive: true });
    try {
      await copyTree(join(from, path), draft);
      if ((await readDigest(draft)) === oid) await rename(draft, join(to, path));
    } finally {
      await removeTree(draft);
    }
  }
}

async function* listObjects(dir: string, depth = 2): AsyncGenerator<string> {
  if (!(await lstat(dir).catch(() => undefined))?.isDirectory()) return;
  for (const name of await listDirectory(dir)) {
    if (depth > 0) yield* listObjects(join(dir, name), depth - 1);
    else if (/^[0-9a-f]{64}$/.test(name)) yield name;
  }
}

/** Undefined unless a regular file is there. */
async function readDigest(path: string): Promise<string | undefined> {
  if (!(await lstat(path).catch(() => undefined))?.isFile()) return undefined;
  const hash = createHash("sha256");
  await pipeline(createReadStream(path), hash);
  return hash.digest("hex");
}
