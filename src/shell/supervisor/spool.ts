import { close, openSync, writeFileSync } from "node:fs";
import { LIMITS } from "../../domain/limits.js";
import type { MaskStream } from "../../domain/mask.js";
import type { Exit } from "../claim.js";

export interface Spool {
  /** Only the holder of the claim may make the file. */
  open(): void;
  write(bytes: Buffer): void;
  close(): Pick<Exit, "output_bytes" | "spool_bytes">;
}

/**
 * The head of the output goes to the file as it comes; the tail waits in memory until the end. Masking comes first,
 * so no secret is on disk and no cut or offset can fall inside one.
 */
export function createSpool(path: string, mask: MaskStream): Spool {
  let fd: number | undefined;
  let isBroken = false;
  let outputBytes = 0;
  let spoolBytes = 0;
  let ring: Buffer | undefined;
  let bytesAfterHead = 0;

  const append = (bytes: Buffer): void => {
    spoolBytes += bytes.length;
    if (fd === undefined || isBroken) return;
    try {
      writeFileSync(fd, bytes);
    } catch {
      // A full disk must not disturb the command. The reader sees that the file is short.
      isBroken = true;
    }
  };

  const keep = (bytes: Buffer): void => {
    const room = Math.min(bytes.length, LIMITS.shell.keptHeadBytes - spoolBytes);
    append(bytes.subarray(0, room));
    for (let from = room; from < bytes.length; ) {
      ring ??= Buffer.allocUnsafe(LIMITS.shell.keptTailBytes);
      const copied = bytes.copy(ring, bytesAfterHead % LIMITS.shell.keptTailBytes, from);
      from += copied;
      bytesAfterHead += copied;
    }
  };

  return {
    open() {
      try {
        fd = openSync(path, "wx", 0o600);
      } catch {
        isBroken = true;
      }
    },
    write(bytes) {
      outputBytes += bytes.length;
      keep(mask.push(bytes));
    },
    close() {
      keep(mask.end());
      if (ring && bytesAfterHead > LIMITS.shell.keptTailBytes) {
        const oldest = bytesAfterHead % LIMITS.shell.keptTailBytes;
        append(Buffer.from(`\n[… ${bytesAfterHead - LIMITS.shell.keptTailBytes} bytes were not kept …]\n`));
        append(ring.subarray(oldest));
        append(ring.subarray(0, oldest));
      } else if (ring) {
        append(ring.subarray(0, bytesAfterHead));
      }
      ring = undefined;
      if (fd !== undefined) close(fd, () => {});
      return { output_bytes: outputBytes, spool_bytes: spoolBytes };
    },
  };
}
