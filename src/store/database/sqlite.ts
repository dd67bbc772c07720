import { closeSync, mkdirSync, openSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Sqlite from "better-sqlite3";
import { Kysely, SqliteDialect, SqliteQueryCompiler } from "kysely";
import { HoldfastError, systemErrorCode } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { createQueue } from "../../domain/queue.js";
import { findDiskFault } from "../../os/disk.js";
import { createWalSyncer } from "../../os/wal-syncer.js";
import { type Queries, records } from "./columns.js";
import type { Database } from "./database.js";

const SETTINGS = ["journal_mode = wal", "synchronous = normal", "fullfsync = on", "foreign_keys = on"]
  .map((setting) => `pragma ${setting};`)
  .join("");
const DISK_CODES = /^(SQLITE_(FULL|IOERR|CANTOPEN|READONLY)|ENOSPC|EROFS)/;
const MAX_CACHED_STATEMENTS = 500;

/** SQLite's own busy wait would block the event loop, and with it the heartbeats, so waiting happens here. */
async function whenFree(action: () => void): Promise<void> {
  const deadline = performance.now() + LIMITS.store.sqliteLockMs;
  for (let waitMs = 1; ; waitMs = Math.min(waitMs + 1, 25)) {
    try {
      return action();
    } catch (error) {
      if (!systemErrorCode(error)?.startsWith("SQLITE_BUSY")) throw error;
      if (performance.now() > deadline) {
        const message = "Another process has held the store's write lock for five minutes; thaw it or end it.";
        throw new HoldfastError("store_busy", message, { cause: error });
      }
      await sleep(waitMs);
    }
  }
}

class Compiler extends SqliteQueryCompiler {
  protected override sanitizeIdentifier(identifier: string): string {
    return super.sanitizeIdentifier(records.toSqlName(identifier));
  }

  /** The driver cannot bind a boolean, and only a literal lets SQLite use an index that is partial on one. */
  protected override appendValue(value: unknown): void {
    if (typeof value === "boolean") this.append(String(value));
    else super.appendValue(value);
  }
}

class Dialect extends SqliteDialect {
  override createQueryCompiler = () => new Compiler();
}

function createQueries(connection: Sqlite.Database): Queries {
  const statements = new Map<string, Sqlite.Statement>();
  const prepare = (text: string): Sqlite.Statement => {
    if (statements.size >= MAX_CACHED_STATEMENTS) statements.clear();
    const statement = statements.get(text) ?? connection.prepare(text);
    statements.set(text, statement);
    return statement;
  };
  const dialect = new Dialect({ database: { prepare, close: () => connection.close() } });
  return new Kysely({ dialect, plugins: [records] });
}

export async function openSqlite(path: string): Promise<Database> {
  const findFault = () => findDiskFault(dirname(path), "the store");
  // SQLite reports most faults of a disk as an I/O error, or as a file that it cannot open.
  async function throwExplained(cause: unknown): Promise<never> {
    const fault = DISK_CODES.test(systemErrorCode(cause) ?? "") && (await findFault());
    throw fault ? new HoldfastError(fault.code, fault.message, { cause }) : cause;
  }
  const { transact, ...database } = await connect(path).catch(throwExplained);
  return { ...database, findFault, transact: (work, options) => transact(work, options).catch(throwExplained) };
}

async function connect(path: string): Promise<Omit<Database, "findFault">> {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  createPrivately(path);
  const writer = new Sqlite(path, { timeout: 0 });
  await whenFree(() => writer.exec(SETTINGS));
  // A connection of its own keeps reads going while a write waits, and hides uncommitted rows from them.
  const reader = new Sqlite(path, { timeout: 5000 });
  reader.exec("pragma query_only = on");
  const writes = createQueries(writer);
  const queue = createQueue();
  const log = createWalSyncer(path);

  return {
    dialect: "sqlite",
    reads: createQueries(reader),

    async transact(work, { synced = true } = {}) {
      const committed = await queue.add(async () => {
        await whenFree(() => writer.exec("begin immediate"));
        try {
          const result = await work(writes);
          writer.exec("commit");
          return result;
        } finally {
          if (writer.inTransaction) writer.exec("rollback");
        }
      });
      // Others can read the write a moment before it is synced. What they then sync in turn takes it along.
      if (synced) await log.sync();
      return committed;
    },

    async close() {
      await queue.idle();
      await log.close();
      reader.close();
      writer.close();
    },
  };
}

/** An existing file is left unopened: closing it would drop the locks that this process holds on it. */
function createPrivately(path: string): void {
  try {
    closeSync(openSync(path, "wx", 0o600));
  } catch (error) {
    if (systemErrorCode(error) !== "EEXIST") throw error;
  }
}
