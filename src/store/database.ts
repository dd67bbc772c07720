import type { Kysely } from "kysely";
import type { Tables } from "./tables.js";

export type Queries = Kysely<Tables>;

export interface WriteOptions {
  /** False lets a power cut lose this write, unless a synced one follows. For what costs nothing to lose. */
  synced?: boolean;
  /** Transactions of one scope run one at a time, in all processes. Those that name none share a scope. */
  scope?: string;
}

/** What differs between the databases that can hold the store. */
export interface Database {
  dialect: "sqlite" | "postgres";
  reads: Queries;
  /** Runs one transaction. The work must await nothing but its queries, since other writers wait for it. */
  transact<Result>(work: (queries: Queries) => Promise<Result>, options?: WriteOptions): Promise<Result>;
  close(): Promise<void>;
}
