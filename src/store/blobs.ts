import { createWriteStream } from "node:fs";
import { mkdir, open, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { systemCodeOf } from "../domain/errors.js";
import { randomId } from "../domain/ids.js";

export interface BlobSlice {
  bytes: Buffer;
  /** The size of the whole blob. */
  size: number;
}

/** Holds what is too large for a row. Workers write; workers and the control plane read. */
export interface Blobs {
  put(key: string, content: AsyncIterable<Uint8Array | string> | Iterable<Uint8Array | string>): Promise<void>;
  read(key: string, offset: number, maxBytes: number): Promise<BlobSlice | undefined>;
}

export const outputKeyOf = (sessionId: string, callId: string): string => `${sessionId}/output/${callId}`;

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
      const file = await open(join(root, key)).catch((error: unknown) => {
        if (systemCodeOf(error) !== "ENOENT") throw error;
      });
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
  };
}
