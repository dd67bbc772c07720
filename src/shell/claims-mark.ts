/**
 * "No claim" proves that a run never began only in the directory where its claim would have been made. A random mark,
 * journalled before the run, tells that directory from one on another host or one made again after a deletion.
 */
import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";

const marksDirOf = (commandsDir: string): string => join(commandsDir, "marks");

/** Two workers may each make a mark. Both are good. */
export function markClaims(commandsDir: string): string {
  const marksDir = marksDirOf(commandsDir);
  mkdirSync(marksDir, { recursive: true, mode: 0o700 });
  const mark = readdirSync(marksDir)[0] ?? randomUUID();
  mkdirSync(join(marksDir, mark), { recursive: true });
  return mark;
}

export const hasMark = (commandsDir: string, mark: string): boolean => existsSync(join(marksDirOf(commandsDir), mark));
