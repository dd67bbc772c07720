import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { isPostgres } from "../config/runner-config.js";
import type { Environment } from "../domain/environment.js";
import { HoldfastError } from "../domain/errors.js";
import { type NewId, randomId } from "../domain/ids.js";
import { readOrCreateValue as keptValue } from "../os/files.js";
import { type Blobs, directoryBlobs } from "./blobs.js";
import type { Database, Queries, WriteOptions } from "./database.js";
import { checkFingerprints } from "./fingerprints.js";
import { checkLineage } from "./lineage.js";
import { migrate } from "./migrate.js";
import { openSqlite } from "./sqlite.js";
import { tableBlobs } from "./table-blobs.js";
import { createVault, type Vault } from "./vault.js";

/** What a query can be asked of: the store, or a transaction, which also sees its own writes. */
export interface Reader {
  /** For src/store alone. */
  db: Queries;
}

export interface Transaction extends Reader {
  dialect: Database["dialect"];
  /** One time for everything that the transaction writes. */
  now: string;
  newId: NewId;
}

export interface Store extends Reader {
  /** Whether other hosts may use it too, so that what they would need must not stay in the home. */
  shared: boolean;
  write<Result>(work: (tx: Transaction) => Promise<Result>, options?: WriteOptions): Promise<Result>;
  now(): string;
  blobs: Blobs;
  vault: Vault;
  close(): Promise<void>;
}

export interface StoreOptions {
  home: string;
  databaseUrl: string;
  blobUrl?: string;
  /** For `HOLDFAST_SECRET_KEY`, and the `AWS_*` variables that `blobUrl` needs. */
  environment?: Environment;
  /** Encrypts secrets at rest. By default the environment's, or else a key that is kept in the home. */
  secretKey?: string;
  /** Opens a database that was loaded from a dump, which is otherwise refused. */
  toMarkRestored?: boolean;
  clock?: () => Date;
  newId?: NewId;
}

async function openDatabase(url: string): Promise<Database> {
  if (url.startsWith("sqlite:")) return openSqlite(url.slice("sqlite:".length));
  if (isPostgres(url)) return (await import("./postgres.js")).openPostgres(url);
  throw new HoldfastError(
    "invalid_config",
    "The database address must start with postgres:// or sqlite:; correct or unset HOLDFAST_DATABASE_URL.",
  );
}

async function openBlobs(database: Database, { home, blobUrl, environment = {} }: StoreOptions): Promise<Blobs> {
  if (blobUrl) return (await import("./s3-blobs.js")).s3Blobs(blobUrl, environment);
  return database.dialect === "postgres" ? tableBlobs(database) : directoryBlobs(join(home, "blobs"));
}

export async function openStore(options: StoreOptions): Promise<Store> {
  const { home, clock = () => new Date(), newId = randomId } = options;
  const database = await openDatabase(options.databaseUrl);
  const now = (): string => clock().toISOString();
  try {
    await migrate(database);
    const secretKey =
      options.secretKey ||
      options.environment?.HOLDFAST_SECRET_KEY ||
      keptValue(join(home, "secret.key"), () => randomBytes(32).toString("base64url"));
    const store: Store = {
      db: database.reads,
      shared: database.dialect === "postgres",
      write: (work, writeOptions) =>
        database.transact((db) => work({ db, dialect: database.dialect, now: now(), newId }), writeOptions),
      now,
      blobs: await openBlobs(database, options),
      vault: createVault(secretKey),
      close: () => database.close(),
    };
    if (store.shared) await checkFingerprints(store);
    if (store.shared && !options.toMarkRestored) await checkLineage(store);
    return store;
  } catch (error) {
    await database.close();
    throw error;
  }
}
