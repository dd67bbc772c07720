import type { Failure } from "../domain/errors.js";
import type { NewId } from "../domain/ids.js";
import type { Blobs } from "./blobs/blobs.js";
import type { Queries } from "./database/columns.js";
import type { Vault } from "./vault.js";

export type Dialect = "sqlite" | "postgres";

/** What a query can be asked of: the store, or a transaction, which also sees its own writes. */
export interface Reader {
  /** For src/store alone. */
  db: Queries;
  dialect: Dialect;
}

export interface Transaction extends Reader {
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
  /** Why writes would fail now, such as a full disk. */
  findFault(): Promise<Failure | undefined>;
  close(): Promise<void>;
}

export interface WriteOptions {
  /** False lets a power cut lose this write, unless a synced one follows. For what costs nothing to lose. */
  synced?: boolean;
  /** Transactions of one scope run one at a time, in all processes. Those that name none share a scope. */
  scope?: string;
}
