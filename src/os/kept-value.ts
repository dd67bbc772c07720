import { randomUUID } from "node:crypto";
import {
  closeSync,
  existsSync,
  fsyncSync,
  linkSync,
  mkdirSync,
  openSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { systemCodeOf } from "../domain/errors.js";

/** Reads a one-line private file, making it first if need be. Processes that race agree on one whole value. */
export function keptValue(path: string, make: () => string): string {
  if (!existsSync(path)) {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    const draft = `${path}.${randomUUID()}`;
    const file = openSync(draft, "wx", 0o600);
    try {
      writeFileSync(file, `${make()}\n`);
      fsyncSync(file);
      linkSync(draft, path);
    } catch (error) {
      if (systemCodeOf(error) !== "EEXIST") throw error;
    } finally {
      closeSync(file);
      rmSync(draft, { force: true });
    }
  }
  return readFileSync(path, "utf8").trim();
}
