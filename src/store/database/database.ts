import type { Failure } from "../../domain/errors.js";
import type { Dialect, WriteOptions } from "../store.js";
import type { Queries } from "./columns.js";

/** What differs between the databases that can hold the store. */
export interface Database {
  dialect: Dialect;
  reads: Queries;
  /** Set if the connection is less protected than its address suggests. */
  warning?: string;
  /** Runs one transaction. The work must await nothing but its queries, since other writers wait for it. */
  transact<Result>(work: (queries: Queries) => Promise<Result>, options?: WriteOptions): Promise<Result>;
  /** Why writes would fail now, if the database knows of a cause. */
  findFault(): Promise<Failure | undefined>;
  close(): Promise<void>;
}
