// The temp directory of a session that has no sandbox: its commands' TMPDIR, and a place that its file tools reach.
import { lstatSync, mkdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { computeDigest } from "../domain/ids.js";

/** Not in the home, and short: programs put sockets here, and a socket's path holds only about 100 bytes. */
export const hostTempDirectory = (home: string, sessionId: string): string =>
  join(tmpdir(), `holdfast-${computeDigest([home, sessionId]).slice(0, 12)}`);

/** False if it cannot be made, or if another user has put something under its name. */
export function makeOwnDirectory(path: string): boolean {
  try {
    mkdirSync(path, { recursive: true, mode: 0o700 });
    const stats = lstatSync(path);
    return stats.isDirectory() && stats.uid === process.getuid?.();
  } catch {
    return false;
  }
}
