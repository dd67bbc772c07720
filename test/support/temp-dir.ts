import { mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { packagePath } from "../../src/config/dist.js";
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

/** The sandbox replaces the temp directories, which would hide a test's files whether or not the rules work. */
export function visibleParent(): string {
  const parent = /^(\/var)?\/tmp\//.test(packagePath(".cache")) ? homedir() : packagePath(".cache");
  mkdirSync(parent, { recursive: true });
  return parent;
}

/** The bytes of every file under a directory that is in use, by path. What vanishes meanwhile is left out. */
export function readTree(directory: string): Map<string, string> {
  const found = new Map<string, string>();
  const visit = (path: string, isDirectory: boolean): void => {
    try {
      if (!isDirectory) return void found.set(path, readFileSync(path, "latin1"));
      for (const entry of readdirSync(path, { withFileTypes: true })) {
        if (entry.isFile() || entry.isDirectory()) visit(join(path, entry.name), entry.isDirectory());
      }
    } catch (error) {
      if (error.code !== "ENOENT") throw error;
    }
  };
  visit(directory, true);
  return found;
}
