import { appendFileSync, renameSync, statSync } from "node:fs";
import { LIMITS } from "../../domain/limits.js";

/** Appends to `path`. A full file becomes `<path>.1`, which replaces the one before it. */
export function createLog(path: string, maxBytes = LIMITS.local.logBytes): (text: string | Buffer) => void {
  return (text) => {
    try {
      const size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
      if (size > 0 && size + Buffer.byteLength(text) > maxBytes) renameSync(path, `${path}.1`);
      appendFileSync(path, text, { mode: 0o600 });
    } catch {
      // A full disk or a deleted folder must not take the stack down for the sake of a log line.
    }
  };
}
