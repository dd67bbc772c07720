import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { keptValue } from "../config/kept-value.js";
import { HoldfastError } from "../domain/errors.js";
import { type NewId, randomId } from "../domain/ids.js";
import { type Blobs, directoryBlobs } from "./blobs.js";
import type { Database, Queries, WriteOptions } from "./database.js";
import { migrate } from "./migrate.js";
import { openSqlite } from "./sqlite.js";
import { createVault, type Vault } from "./vault.js";

export interface Transaction {
  db: Queries;
  dialect: Database["dialect"];
  /** One time for everything that the transaction writes. */
  now: string;
  newId: NewId;
}

export interface Store {
  /** For reads. Inside `write`, use the transaction's. */
  db: Queries;
  write<Result>(work: (tx: Transaction) => Promise<Result>, options?: WriteOptions): Promise<Result>;
  now(): string;
  blobs: Blobs;
  vault: Vault;
  close(): Promise<void>;
}

export interface StoreOptions {
  home: string;
  databaseUrl: string;
  /** Encrypts secrets at rest. By default, a key that is kept in the home. */
  secretKey?: string;
  clock?: () => Date;
  newId?: NewId;
}

function openDatabase(url: string): Promise<Database> {
  if (url.startsWith("sqlite:")) return openSqlite(url.slice("sqlite:".length));
  throw new HoldfastError(
    "invalid_config",
    "The database address must start with sqlite:; correct or unset HOLDFAST_DATABASE_URL.",
  );
}

export async function openStore(options: StoreOptions): Promise<Store> {
  const { home, clock = () => new Date(), newId = randomId } = options;
  const database = await openDatabase(options.databaseUrl);
  try {
    await migrate(database);
  } catch (error) {
    await database.close();
    throw error;
  }
  const secretKey =
    options.secretKey || keptValue(join(home, "secret.key"), () => randomBytes(32).toString("base64url"));
  const now = (): string => clock().toISOString();
  return {
    db: database.reads,
    write: (work, writeOptions) =>
      database.transact((db) => work({ db, dialect: database.dialect, now: now(), newId }), writeOptions),
    now,
    blobs: directoryBlobs(join(home, "blobs")),
    vault: createVault(secretKey),
    close: () => database.close(),
  };
}
