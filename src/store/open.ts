import { randomBytes, randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { isPostgres } from "../config/runner-config.js";
import type { Environment } from "../domain/environment.js";
import { type Failure, HoldfastError } from "../domain/errors.js";
import { type NewId, randomId } from "../domain/ids.js";
import { LIMITS } from "../domain/limits.js";
import { readOrCreateValue } from "../os/files.js";
import { type Blobs, directoryBlobs } from "./blobs/blobs.js";
import { tableBlobs } from "./blobs/table.js";
import type { Database } from "./database/database.js";
import { migrate } from "./database/migrations/migrate.js";
import { insertRow, rows } from "./database/rows.js";
import { openSqlite } from "./database/sqlite.js";
import { refuseIfLoadedFromDump } from "./restore-detection.js";
import type { Reader, Store } from "./store.js";
import { createVault } from "./vault.js";

export interface StoreOptions {
  home: string;
  databaseUrl: string;
  blobUrl?: string;
  /** For `HOLDFAST_SECRET_KEY`, the `PGSSL*` variables, and the `AWS_*` variables that `blobUrl` needs. */
  environment?: Environment;
  /** Encrypts secrets at rest. By default the environment's, or else a key that is kept in the home. */
  secretKey?: string;
  /** Opens a database that was loaded from a dump, which is otherwise refused. */
  toMarkRestored?: boolean;
  /** Told when the connection is less protected than its address suggests. By default a process warning. */
  onWarning?(warning: string): void;
  clock?: () => Date;
  newId?: NewId;
}

async function openDatabase({ databaseUrl: url, home, environment = {} }: StoreOptions): Promise<Database> {
  if (url.startsWith("sqlite:")) return openSqlite(url.slice("sqlite:".length));
  if (isPostgres(url)) return (await import("./database/postgres.js")).openPostgres(url, environment, home);
  throw new HoldfastError(
    "invalid_config",
    "The database address must start with postgres:// or sqlite:; correct or unset HOLDFAST_DATABASE_URL.",
  );
}

/** Connects, and changes nothing in the database. */
export async function inspectDatabase(options: StoreOptions): Promise<{ fault?: Failure; warning?: string }> {
  const database = await openDatabase(options);
  return { fault: await database.findFault().finally(database.close), warning: database.warning };
}

/** Reads without making or migrating the database. Undefined where there is none yet. */
export async function readDatabase<Result>(options: StoreOptions, read: (reader: Reader) => Promise<Result>) {
  const { databaseUrl: url } = options;
  if (url.startsWith("sqlite:") && !existsSync(url.slice("sqlite:".length))) return undefined;
  const { reads, dialect, close } = await openDatabase(options);
  return read({ db: reads, dialect }).finally(close);
}

async function openBlobs(database: Database, { home, blobUrl, environment = {} }: StoreOptions): Promise<Blobs> {
  if (blobUrl) return (await import("./blobs/s3.js")).s3Blobs(blobUrl, environment);
  return database.dialect === "postgres" ? tableBlobs(database) : directoryBlobs(join(home, "blobs"));
}

export async function openStore(options: StoreOptions): Promise<Store> {
  const { home, clock = () => new Date(), newId = randomId, onWarning = process.emitWarning } = options;
  const database = await openDatabase(options);
  if (database.warning) onWarning(database.warning);
  const now = (): string => clock().toISOString();
  try {
    await migrate(database);
    const secretKey =
      options.secretKey ||
      options.environment?.HOLDFAST_SECRET_KEY ||
      readOrCreateValue(join(home, "secret.key"), () => randomBytes(32).toString("base64url"));
    const store: Store = {
      db: database.reads,
      dialect: database.dialect,
      shared: database.dialect === "postgres",
      write: (work, writeOptions) =>
        database.transact((db) => work({ db, dialect: database.dialect, now: now(), newId }), writeOptions),
      now,
      blobs: await openBlobs(database, options),
      vault: createVault(secretKey),
      findFault: database.findFault,
      close: () => database.close(),
    };
    if (store.shared) await checkSameKeyAndBlobs(store);
    if (store.shared && !options.toMarkRestored) await refuseIfLoadedFromDump(store);
    return store;
  } catch (error) {
    await database.close();
    throw error;
  }
}

// A process with another key, or other blob storage, would work until the day that it met another's session.

const MARKS = "marks";

/** The first process to use the database decides. */
async function loadOrRecordSetting(store: Store, name: string, propose: () => Promise<string>): Promise<string> {
  const setting = rows(store, "fingerprints", { name });
  const known = await setting.find();
  if (known) return known.fingerprint;
  const fingerprint = await propose();
  await store.write((tx) => insertRow(tx, "fingerprints", { name, fingerprint }, "keep"));
  return (await setting.load()).fingerprint;
}

/** Refuses a process that does not share the secret key and the blobs of those that came before it. */
async function checkSameKeyAndBlobs(store: Store): Promise<void> {
  const encrypted = await loadOrRecordSetting(store, "secret_key", async () => store.vault.encrypt({}, "fingerprint"));
  try {
    store.vault.decrypt(encrypted, "fingerprint");
  } catch {
    const message =
      "This database is used with another secret key; give every process the same HOLDFAST_SECRET_KEY (if the first had none, its key is secret.key in its home).";
    throw new HoldfastError("invalid_config", message);
  }

  const mark = await loadOrRecordSetting(store, "blobs", async () => {
    const key = `${MARKS}/${randomUUID()}`;
    await store.blobs.put(key, ["holdfast"]);
    return key;
  });
  if (await store.blobs.read(mark, 0, 1)) return;
  const message = "This database's blobs are kept elsewhere; give every process the same HOLDFAST_BLOB_URL.";
  throw new HoldfastError("invalid_config", message);
}

/**
 * Rejects, with the cause, unless the store answers and takes writes.
 * A read waits out a restart of the database, and a probe must not. Probes share the one read that is waiting.
 */
export function createStoreProbe(store: Store): () => Promise<void> {
  const orgs = rows(store, "orgs");
  let reading: Promise<Failure | undefined> | undefined;
  return () =>
    new Promise((resolve, reject) => {
      const refuse = (cause?: unknown): void =>
        reject(new HoldfastError("store_busy", "The database does not answer; check that it is up.", { cause }));
      const timer = setTimeout(refuse, LIMITS.operations.readinessMs);
      reading ??= store
        .findFault()
        .then((fault) => fault ?? orgs.exists().then(() => undefined))
        .finally(() => {
          reading = undefined;
        });
      reading
        .then((fault) => (fault ? reject(new HoldfastError(fault.code, fault.message)) : resolve()), refuse)
        .finally(() => clearTimeout(timer));
    });
}
