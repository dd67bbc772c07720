// What forks and backups may do with an engine's stored state. No engine is loaded here.
import { existsSync, readdirSync } from "node:fs";
import { join, relative } from "node:path";
import { BUILT_IN_HARNESSES } from "./catalog.js";
import type { ConversationForker } from "./port.js";

/** Undefined for a harness whose conversations cannot be copied. */
export const findForker = async (harness: string): Promise<ConversationForker | undefined> =>
  BUILT_IN_HARNESSES.find(({ id }) => id === harness)?.loadForker?.();

/** The paths of the SQLite databases in a `Turn.engineDir`, a plugin's too. A plain copy of one in use may be torn. */
export function listEngineDatabases(engineDir: string): string[] {
  const names = existsSync(engineDir) ? readdirSync(engineDir) : [];
  return names.filter((name) => name.endsWith(".db")).map((name) => join(engineDir, name));
}

/** Whether a path is one of those databases, or a file that SQLite keeps beside one. */
export const isEngineDatabaseFile = (engineDir: string, path: string): boolean =>
  /^[^/]+\.db(-wal|-shm|-journal)?$/.test(relative(engineDir, path));
