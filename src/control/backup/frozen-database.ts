import Sqlite from "better-sqlite3";
import { LIMITS } from "../../domain/limits.js";

export const openDatabase = (path: string): Sqlite.Database =>
  new Sqlite(path, { fileMustExist: true, timeout: LIMITS.operations.backupLockMs });

/** A connection that goes on seeing the database as it is now, while others write to it. */
export function freezeDatabase(path: string): Sqlite.Database {
  const db = openDatabase(path);
  try {
    db.exec("begin");
    db.prepare("select count(*) from sqlite_schema").get();
    return db;
  } catch (error) {
    db.close();
    throw error;
  }
}
