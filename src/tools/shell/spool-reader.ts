import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { systemCodeOf } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import type { BlobSlice } from "../../store/blobs.js";
import type { RunContext } from "../tool.js";
import { textOf, withWholeEnd } from "./output-text.js";

const PIECE_BYTES = 32 * 1024;
const STREAM_ENDED = "\n[Live output stops here. The end of it comes with the result.]\n";

/** A spool that has not been made yet, or could not be, reads as empty. */
export function readSpool(path: string, offset: number, maxBytes: number): BlobSlice {
  let fd: number | undefined;
  try {
    fd = openSync(path, "r");
    const { size } = fstatSync(fd);
    const bytes = Buffer.alloc(Math.max(0, Math.min(maxBytes, size - offset)));
    return { bytes: bytes.subarray(0, readSync(fd, bytes, 0, bytes.length, offset)), size };
  } catch (error) {
    if (systemCodeOf(error) !== "ENOENT") throw error;
    return { bytes: Buffer.alloc(0), size: 0 };
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** Each call of the result streams what the spool has gained. Offsets are bytes of the spool, between characters. */
export function spoolStreamer(path: string, context: RunContext): () => void {
  let offset = context.streamedOffset;
  return () => {
    while (offset <= LIMITS.shell.streamedBytes) {
      const { bytes, size } = readSpool(path, offset, Math.min(PIECE_BYTES, LIMITS.shell.streamedBytes - offset));
      const piece = withWholeEnd(bytes);
      if (piece.length === 0 && size <= LIMITS.shell.streamedBytes) return;
      // An offset past the cap tells a later turn that the notice has been given.
      offset = piece.length > 0 ? offset + piece.length : LIMITS.shell.streamedBytes + 1;
      context.stream(piece.length > 0 ? textOf(piece) : STREAM_ENDED, offset);
      // A steady trickle waits for the next poll instead of becoming an event for each line.
      if (bytes.length < PIECE_BYTES && size <= LIMITS.shell.streamedBytes) return;
    }
  };
}
