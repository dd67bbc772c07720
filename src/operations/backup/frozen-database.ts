import Sqlite from "better-sqlite3";

const BUSY_WAIT_MS = 60_000;

export const openDatabase = (path: string): Sqlite.Database =>
  new Sqlite(path, { fileMustExist: true, timeout: BUSY_WAIT_MS });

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
