import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Kysely, PostgresDialect, type PostgresPoolClient, PostgresQueryCompiler } from "kysely";
import pg from "pg";
import type { Environment } from "../../domain/environment.js";
import { errorMessage, type Failure, HoldfastError } from "../../domain/errors.js";
import { computeDigest } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import { createQueue } from "../../domain/queue.js";
import { tryOrUndefined } from "../../os/files.js";
import { type Queries, records } from "./columns.js";
import type { Database } from "./database.js";
import { adviseOnTlsFailure, planTls } from "./postgres-tls.js";

const RETRY_MS = 100;
const FULL_FOR_MS = 15_000;

const WARNINGS = {
  authority: "The database's certificate is not for its host name. To refuse such a one, set sslmode=verify-full.",
  encrypted:
    "The database's certificate is not verified, since its authority is unknown here. Add sslrootcert=<file> to HOLDFAST_DATABASE_URL.",
  none: "The connection to the database is not encrypted. To refuse such a one, set sslmode=verify-full.",
};

/** Lost connections, rollbacks, a lack of resources, locks, shutdowns, a frozen client and a former primary. */
const RETRYABLE_STATES = /^(08|40|53|55P03|57|25P03|25006)/;
/** Text with NUL, a number out of range, and a key too long for an index. */
const UNSTORABLE_STATES = /^(22021|22003|54000)/;
/** Wrong credentials, and no such database. */
const REFUSED_STATES = /^(28|3D)/;
const [DISK_FULL, NO_HBA_ENTRY] = ["53100", "28000"];

const sqlState = (error: unknown): string | undefined => (error instanceof pg.DatabaseError ? error.code : undefined);

const FULL: Failure = { code: "disk_full", message: "The database's disk is full; free some space there." };
const READ_ONLY: Failure = {
  code: "read_only",
  message:
    "The database is read-only; check that its disk is not full, and that HOLDFAST_DATABASE_URL names the primary.",
};

function unreachableError(cause: unknown): HoldfastError {
  const reason = errorMessage(cause instanceof AggregateError ? cause.errors[0] : cause);
  const advice = adviseOnTlsFailure(cause) ?? "check that it is up, and HOLDFAST_DATABASE_URL";
  const isFull = sqlState(cause) === DISK_FULL;
  const message = isFull ? FULL.message : `The database did not answer (${reason}); ${advice}.`;
  return new HoldfastError("store_busy", message, { cause });
}

function throwExplained(cause: unknown): never {
  const state = sqlState(cause);
  if (state === undefined || RETRYABLE_STATES.test(state)) throw unreachableError(cause);
  if (!UNSTORABLE_STATES.test(state)) throw cause;
  throw new HoldfastError("invalid_request", `A value cannot be stored (${errorMessage(cause)}); change it.`, {
    cause,
  });
}

function createPool(config: pg.PoolConfig, max: number): pg.Pool {
  const { INT8, NUMERIC } = pg.types.builtins;
  // Counts and sums are numbers, as they are from SQLite.
  const types = new pg.TypeOverrides();
  for (const type of [INT8, NUMERIC]) types.setTypeParser(type, Number);
  const pool = new pg.Pool({
    ...config,
    fallback_application_name: "holdfast",
    connectionTimeoutMillis: LIMITS.store.postgresWaitMs,
    query_timeout: LIMITS.store.postgresQueryMs,
    keepAlive: true,
    keepAliveInitialDelayMillis: 10_000,
    max,
    types,
  });
  // A connection that breaks between queries fails the next one. Without listeners it would end the process.
  return pool.on("error", () => {}).on("connect", (client) => client.on("error", () => {}));
}

class Compiler extends PostgresQueryCompiler {
  protected override sanitizeIdentifier(identifier: string): string {
    return super.sanitizeIdentifier(records.toSqlName(identifier));
  }
}

class Dialect extends PostgresDialect {
  override createQueryCompiler = () => new Compiler();
}

function createQueries(query: (text: string, values: unknown[]) => Promise<pg.QueryResult>): Queries {
  const client = { query, release() {} } as unknown as PostgresPoolClient;
  const dialect = new Dialect({ pool: { connect: async () => client, end: async () => {} } });
  return new Kysely({ dialect, plugins: [records] });
}

/**
 * Connects with the strongest protection that the server offers and the address allows, and keeps to that.
 * `home` remembers a server that was verified once, so that nobody can take its place with a certificate of their own.
 */
export async function openPostgres(url: string, environment: Environment, home?: string): Promise<Database> {
  const { config, server, attempts, expectsVerification } = planTls(url, environment);
  const mark = home && expectsVerification && join(home, `verified-database-${computeDigest(server).slice(0, 16)}`);
  let refusal: HoldfastError | undefined;
  for (const { protection, ssl } of attempts) {
    if (refusal && protection !== "verified" && mark && existsSync(mark)) {
      throw new HoldfastError(
        "invalid_config",
        `${refusal.message} It was verified before; to do without, delete ${mark}.`,
      );
    }
    try {
      const database = await connect({ ...config, ssl });
      if (mark && protection === "verified") tryOrUndefined(() => writeFileSync(mark, `${server}\n`));
      const warning = expectsVerification && protection !== "verified" ? WARNINGS[protection] : undefined;
      return { ...database, warning };
    } catch (error) {
      const cause = error instanceof HoldfastError && error.code === "invalid_config" ? error.cause : undefined;
      if (!adviseOnTlsFailure(cause) && sqlState(cause) !== NO_HBA_ENTRY) throw error;
      // What the server said over TLS tells more than its refusal to go without.
      if (sqlState(refusal?.cause) === undefined) refusal = error as HoldfastError;
    }
  }
  throw refusal;
}

async function connect(config: pg.PoolConfig): Promise<Database> {
  const readers = createPool(config, LIMITS.store.postgresReadConnections);
  const writers = createPool(config, LIMITS.store.postgresWriteConnections);
  const queue = createQueue();
  let opened = false;
  let closing = false;
  let fullUntil = 0;

  /** Runs a statement that is safe to repeat. The caller releases the connection that answered. */
  async function queryWithRetry(pool: pg.Pool, text: string, values?: unknown[]) {
    for (const deadline = performance.now() + LIMITS.store.postgresWaitMs; ; await sleep(RETRY_MS)) {
      let client: pg.PoolClient | undefined;
      try {
        client = await pool.connect();
        return { client, result: await client.query(text, values) };
      } catch (error) {
        client?.release(true);
        const state = sqlState(error);
        if (client && state !== undefined && !RETRYABLE_STATES.test(state)) throwExplained(error);
        const advice = !opened && adviseOnTlsFailure(error);
        if (advice) {
          const message = `TLS to the database failed (${errorMessage(error)}); ${advice}.`;
          throw new HoldfastError("invalid_config", message, { cause: error });
        }
        if (!opened && (REFUSED_STATES.test(state ?? "") || error instanceof TypeError)) {
          const message = `The database refused the connection (${errorMessage(error)}); correct HOLDFAST_DATABASE_URL.`;
          // The error for a malformed address may quote its password.
          throw new HoldfastError("invalid_config", message, { cause: state && error });
        }
        if (closing || performance.now() > deadline) throw unreachableError(error);
      }
    }
  }

  async function read(text: string, values?: unknown[]): Promise<pg.QueryResult> {
    const { client, result } = await queryWithRetry(readers, text, values);
    client.release();
    return result;
  }

  // Every commit is synced: a worker outlives a crash of the database, and would build on what that had lost.
  // A commit whose answer is lost is an error like any other, and whoever comes next reads which way it went.
  async function transact<Result>(work: (queries: Queries) => Promise<Result>, scope: string): Promise<Result> {
    const { client } = await queryWithRetry(
      writers,
      `begin isolation level read committed;
       set local idle_in_transaction_session_timeout = ${LIMITS.store.postgresIdleMs};
       select pg_advisory_xact_lock(hashtext(current_schema()), hashtext(${pg.escapeLiteral(scope)}))`,
    );
    const query = (text: string, values?: unknown[]) => client.query(text, values).catch(throwExplained);
    let broken = false;
    try {
      const result = await work(createQueries(query));
      // Postgres answers so, and with no error, where the work has swallowed the failure of a statement.
      if ((await query("commit")).command === "ROLLBACK") throw new Error("The transaction was rolled back.");
      return result;
    } catch (error) {
      // Postgres tells of its disk only by refusing a write.
      if (error instanceof Error && sqlState(error.cause) === DISK_FULL) fullUntil = performance.now() + FULL_FOR_MS;
      await client.query("rollback").catch(() => {
        broken = true;
      });
      throw error;
    } finally {
      client.release(broken);
    }
  }

  async function close(): Promise<void> {
    if (closing) return;
    closing = true;
    await queue.idle();
    await Promise.all([readers.end(), writers.end()]);
  }

  await read("select 1").catch(async (error: unknown) => {
    await close();
    throw error;
  });
  opened = true;

  return {
    dialect: "postgres",
    reads: createQueries(read),
    close,

    async findFault() {
      const { rows } = await read("show transaction_read_only");
      if (performance.now() < fullUntil) return FULL;
      return rows[0]?.transaction_read_only === "on" ? READ_ONLY : undefined;
    },

    // Waiting here, and not for the lock, keeps a scope's writes in order and holds one connection for all of them.
    transact: (work, { scope = "" } = {}) => queue.add(() => transact(work, scope), scope),
  };
}
