import { statSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { HoldfastError, systemErrorCode } from "../../domain/errors.js";
import { localDirectory } from "../records.js";

/** Opens a SQLite file, and explains the two ways in which an install commonly leaves the driver unusable. */
export function openSqlite(path: string): Database.Database {
  try {
    return new Database(path, { timeout: 0 });
  } catch (cause) {
    const unbuilt = cause instanceof Error && cause.message.includes("Could not locate the bindings file");
    if (!unbuilt && systemErrorCode(cause) !== "ERR_DLOPEN_FAILED") throw cause;
    throw new HoldfastError(
      "stack_failed",
      `better-sqlite3 is not built for Node ${process.versions.node}; run \`npm rebuild better-sqlite3\` where Holdfast is installed.`,
      { cause },
    );
  }
}

/**
 * Makes this process the home's only keeper for as long as it lives. Node has no file locks of its own;
 * SQLite's are the kernel's, so neither a kill nor a reboot leaves a stale one.
 * Returns a check that turns false once the home has been deleted or replaced, or undefined if the home has a keeper.
 */
export function lockHome(home: string): (() => boolean) | undefined {
  const path = join(localDirectory(home), "keeper.lock");
  const database = openSqlite(path);
  try {
    database.pragma("journal_mode = MEMORY");
    database.exec("BEGIN IMMEDIATE");
  } catch (error) {
    database.close();
    if (systemErrorCode(error) === "SQLITE_BUSY") return undefined;
    throw error;
  }
  const { ino } = statSync(path);
  return () => database.open && statSync(path, { throwIfNoEntry: false })?.ino === ino;
}
