// A backup reads the SQLite file over a plain connection: opening the store would migrate it, and a backup comes
// before an upgrade.
import Sqlite from "better-sqlite3";
import { LIMITS } from "../domain/limits.js";

/** A SQLite file as it was at one moment, while others go on writing to it. */
export interface FrozenFile {
  path: string;
  copyTo(target: string): Promise<unknown>;
  close(): void;
}

export function openStoreFile(path: string) {
  const connection = connect(path);
  return {
    readLeases: () => readLeases(connection),
    /** Every writer waits until `work` returns. */
    withWritersHeld: <Result>(work: () => Result): Result => connection.transaction(work).immediate(),
    freeze: () => freeze(path, (frozen) => ({ leases: readLeases(frozen) })),
    close: () => void connection.close(),
  };
}

/** For any SQLite file, such as an engine's own. */
export const freezeSqliteFile = (path: string): FrozenFile => freeze(path, () => ({}));

const connect = (path: string): Sqlite.Database =>
  new Sqlite(path, { fileMustExist: true, timeout: LIMITS.operations.backupLockMs });

function freeze<Facts>(path: string, read: (frozen: Sqlite.Database) => Facts): FrozenFile & Facts {
  const connection = connect(path);
  try {
    // A transaction fixes what it sees at its first read.
    connection.exec("begin");
    connection.prepare("select count(*) from sqlite_schema").get();
    return {
      ...read(connection),
      path,
      copyTo: (target) => connection.backup(target),
      close: () => connection.close(),
    };
  } catch (error) {
    connection.close();
    throw error;
  }
}

/** Each session's lease, or null while a turn is at work in it. */
function readLeases(connection: Sqlite.Database): Map<string, number | null> {
  const query = `select id, case when exists (
    select 1 from executions where session_id = sessions.id and turn_open = true) then null else lease end
    from sessions`;
  return new Map(connection.prepare<[], [string, number | null]>(query).raw().all());
}
