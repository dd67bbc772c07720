import { createReadStream, createWriteStream } from "node:fs";
import { mkdir, open, readdir, rename, rm } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { pipeline } from "node:stream/promises";
import { HoldfastError } from "../../domain/errors.js";
import { randomId } from "../../domain/ids.js";
import { ignoreMissing } from "../../os/files.js";

export interface BlobSlice {
  bytes: Buffer;
  /** The size of the whole blob. */
  size: number;
}

/** Holds what is too large for a row. All of a session's blobs are in the folder that its id names. */
export interface Blobs {
  put(key: string, content: BlobContent): Promise<void>;
  read(key: string, offset: number, maxBytes: number): Promise<BlobSlice | undefined>;
  /** The keys in a folder, at any depth, in order. */
  list(folder: string): Promise<string[]>;
  remove(folder: string): Promise<void>;
}

const SLICE_BYTES = 8 * 1024 * 1024;

/** A whole blob, a slice at a time. */
export async function* readBlob(blobs: Blobs, key: string): AsyncGenerator<Buffer> {
  for (let offset = 0, size = 1; offset < size; offset += SLICE_BYTES) {
    const slice = await blobs.read(key, offset, SLICE_BYTES);
    if (!slice)
      throw new HoldfastError("snapshot_failed", `The blob ${key} is gone; restore it, or start a new session.`);
    size = slice.size;
    yield slice.bytes;
  }
}

/** For `put`. Opens the file only when it is read, so a store that fails first leaves nothing open. */
export async function* readFileLazily(path: string): AsyncIterable<Uint8Array> {
  yield* createReadStream(path);
}

export const outputBlobKey = (sessionId: string, callId: string): string => `${sessionId}/output/${callId}`;

export function directoryBlobs(root: string): Blobs {
  return {
    async put(key, content) {
      const path = join(root, key);
      const partial = `${path}.${randomId("obx")}`;
      await mkdir(dirname(path), { recursive: true, mode: 0o700 });
      try {
        await pipeline(content, createWriteStream(partial, { mode: 0o600, flush: true }));
        await rename(partial, path);
      } finally {
        await rm(partial, { force: true });
      }
    },

    async read(key, offset, maxBytes) {
      const file = await open(join(root, key)).catch(ignoreMissing);
      if (!file) return undefined;
      try {
        const { size } = await file.stat();
        const bytes = Buffer.alloc(Math.max(0, Math.min(maxBytes, size - offset)));
        const { bytesRead } = await file.read(bytes, 0, bytes.length, offset);
        return { bytes: bytes.subarray(0, bytesRead), size };
      } finally {
        await file.close();
      }
    },

    list: async (folder) => (await filesUnder(join(root, folder))).map((path) => relative(root, path)).sort(),
    remove: (folder) => rm(join(root, folder), { recursive: true, force: true }),
  };
}

/** The paths of the regular files in a directory, at any depth. Links are not followed. */
export async function filesUnder(dir: string): Promise<string[]> {
  const entries = (await readdir(dir, { withFileTypes: true }).catch(ignoreMissing)) ?? [];
  const found: string[] = [];
  for (const entry of entries) {
    if (entry.isDirectory()) found.push(...(await filesUnder(join(dir, entry.name))));
    else if (entry.isFile()) found.push(join(dir, entry.name));
  }
  return found;
}

export type BlobContent = AsyncIterable<Uint8Array | string> | Iterable<Uint8Array | string>;

/** Cuts content into parts of one size. The last part is shorter, and may be empty. */
export async function* splitIntoParts(content: BlobContent, partBytes: number): AsyncGenerator<Buffer> {
  let gathered: Uint8Array[] = [];
  let size = 0;
  for await (const piece of content) {
    let rest = typeof piece === "string" ? Buffer.from(piece) : piece;
    while (size + rest.length >= partBytes) {
      const taken = partBytes - size;
      yield Buffer.concat([...gathered, rest.subarray(0, taken)]);
      [gathered, size, rest] = [[], 0, rest.subarray(taken)];
    }
    gathered.push(rest);
    size += rest.length;
  }
  yield Buffer.concat(gathered);
}
