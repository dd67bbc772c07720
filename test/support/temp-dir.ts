import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterThisTest } from "./cleanup.js";

export function writeFiles(directory: string, files: Record<string, string | Uint8Array>): void {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), content);
  }
}

export const removeDir = (path: string): void => rmSync(path, { recursive: true, force: true, maxRetries: 10 });

/** A new directory holding `files`, removed when the current test ends. */
export function tempDir(files: Record<string, string | Uint8Array> = {}): string {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), "holdfast-test-")));
  afterThisTest(() => removeDir(directory));
  writeFiles(directory, files);
  return directory;
}
