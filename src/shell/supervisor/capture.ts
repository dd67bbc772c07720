import { readSync } from "node:fs";
import { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { LIMITS } from "../../domain/limits.js";

/** The most that a pipe can hold. Reading past it would chase a background child for ever. */
const PIPE_BYTES = 1024 * 1024;

const buffer = Buffer.allocUnsafe(64 * 1024);

export interface Capture {
  /** Resolves once no process holds the pipe. */
  closed: Promise<void>;
  /** Takes in what has been written so far. Later output is read and dropped, so its writer gets no SIGPIPE. */
  finish(): Promise<void>;
}

/** `take` must be done with the bytes when it returns. */
export function capture(readFd: number, take: (bytes: Buffer) => void): Capture {
  let isFinished = false;
  const callback = (size: number): boolean => {
    if (!isFinished) take(buffer.subarray(0, size));
    return true;
  };
  const options = { fd: readFd, readable: true, writable: false, onread: { buffer, callback } };
  const socket = new Socket(options).on("error", () => {}).resume();
  const closed = new Promise<void>((resolve) => socket.once("close", () => resolve()));

  return {
    closed,
    async finish() {
      await Promise.race([closed, sleep(LIMITS.shell.trailingOutputMs, undefined, { ref: false })]);
      // On a busy machine the timer can fire before the pipe has been read.
      for (let total = 0; total < PIPE_BYTES && !socket.destroyed; ) {
        const size = readWaiting(readFd);
        if (size === 0) break;
        callback(size);
        total += size;
      }
      isFinished = true;
    },
  };
}

function readWaiting(fd: number): number {
  try {
    return readSync(fd, buffer);
  } catch {
    return 0;
  }
}
