import { sql } from "kysely";
import { HoldfastError } from "../../../domain/errors.js";
import type { Queries } from "../columns.js";
import type { Database } from "../database.js";
import { initial } from "./001-initial.js";
import { safeDefaults } from "./002-safe-defaults.js";
import { waits } from "./003-waits.js";
import { discards } from "./004-discards.js";
import { workerErrors } from "./005-worker-errors.js";
import { signIns } from "./006-sign-ins.js";
import { background } from "./007-background.js";
import { prompts } from "./008-prompts.js";
import { indexStoredRuns, search } from "./009-search.js";
import { applies } from "./010-applies.js";
import { chatMessages } from "./011-chat-messages.js";
import { steeringKeys } from "./012-steering-keys.js";
import { cronDialect } from "./013-cron-dialect.js";
import { recordForkOrigins } from "./014-fork-origins.js";

/** Statements, and the work on stored rows that SQL cannot do. */
type Migration = string | [statements: string, convert: (queries: Queries) => Promise<void>];

/** A store's version is the number of these that it has had. */
const MIGRATIONS: Migration[] = [
  initial,
  safeDefaults,
  waits,
  discards,
  workerErrors,
  signIns,
  background,
  prompts,
  [search, indexStoredRuns],
  applies,
  chatMessages,
  steeringKeys,
  cronDialect,
  ["", recordForkOrigins],
];

async function readVersion(queries: Queries): Promise<number> {
  const { rows } = await sql<{ version: number | null }>`select max(version) as version from migrations`.execute(
    queries,
  );
  return rows[0]?.version ?? 0;
}

const splitStatements = (migration: string): string[] =>
  migration
    .replace(/^--.*/gm, "")
    .split(";")
    .filter((text) => text.trim());

const TABLE_DEFINITION = /^\s*(create|alter) table/;
const TEXT_TYPE = /(?<=\w\s+)(?<!\b(?:as|column)\s+)text\b/g;

/** Ranges of ids, cursors and times rely on the order of bytes, whatever language the database was made for. */
function inDialect(statement: string, { dialect }: Database): string {
  const needsCollation = dialect === "postgres" && TABLE_DEFINITION.test(statement);
  return needsCollation ? statement.replace(TEXT_TYPE, 'text collate "C"') : statement;
}

/** Brings the store up to date in one transaction. A store from a newer release is refused untouched. */
export async function migrate(database: Database): Promise<void> {
  // A current store opens without the write lock, which a frozen process may hold.
  if ((await readVersion(database.reads).catch(() => 0)) === MIGRATIONS.length) return;

  await database.transact(async (queries) => {
    await sql`create table if not exists migrations (version integer primary key)`.execute(queries);
    const version = await readVersion(queries);
    if (version > MIGRATIONS.length) {
      const message = `The store has format ${version} and this Holdfast reads up to ${MIGRATIONS.length}; upgrade Holdfast.`;
      throw new HoldfastError("store_too_new", message);
    }
    for (const [index, migration] of MIGRATIONS.entries()) {
      if (index < version) continue;
      const [statements, convert] = typeof migration === "string" ? [migration] : migration;
      for (const statement of splitStatements(statements))
        await sql.raw(inDialect(statement, database)).execute(queries);
      await convert?.(queries);
      await sql`insert into migrations values (${index + 1})`.execute(queries);
    }
  });
}
