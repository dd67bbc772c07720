// What forks and backups may do with an engine's stored state. No engine is loaded here.
import { existsSync, readdirSync } from "node:fs";
import { join, relative } from "node:path";
import { DEFAULT_HARNESS } from "../domain/agent-definition.js";
import { loadForker } from "./deep-agent/index.js";

/** Undefined for a harness whose files cannot be forked. */
export const findFileForker = async (harness: string) =>
  harness === DEFAULT_HARNESS ? (await loadForker()).forkFiles : undefined;

/** Only the deep agent's adapter writes checkpoint rows, but a plugin or a library's user may give it any id. */
export const loadRowForker = async () => (await loadForker()).forkRows;

/** The paths of the SQLite databases in a `Turn.engineDir`, a plugin's too. A plain copy of one in use may be torn. */
export function listEngineDatabases(engineDir: string): string[] {
  const names = existsSync(engineDir) ? readdirSync(engineDir) : [];
  return names.filter((name) => name.endsWith(".db")).map((name) => join(engineDir, name));
}

/** Whether a path is one of those databases, or a file that SQLite keeps beside one. */
export const isEngineDatabaseFile = (engineDir: string, path: string): boolean =>
  /^[^/]+\.db(-wal|-shm|-journal)?$/.test(relative(engineDir, path));
