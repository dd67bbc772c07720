import type { RunnerConfig } from "../config/runner-config.js";
import type { Environment } from "../domain/environment.js";
import type { Ending, ExecutionRecord } from "../domain/execution.js";
import type { Logger } from "../domain/logger.js";
import type { SessionRecord } from "../domain/records.js";
import type { Shell } from "../shell/shell.js";
import type { Lease } from "../store/locked-execution.js";
import type { Store } from "../store/store.js";
import type { KeptServers } from "../tools/mcp/kept-servers.js";
import type { Writer } from "./lease.js";

/** What a worker gives to all of its turns. */
export interface WorkerServices {
  config: RunnerConfig;
  store: Store;
  shell: Shell;
  keptServers: KeptServers;
  hostId: string;
  /** The worker's own variables. Only a chosen few reach a model client or a command. */
  environment: Environment;
  log: Logger;
  /** Whether turns should come to rest at their next step, so that their sessions can leave this host. */
  isDraining?(): boolean;
}

/** One try at a turn, under one lease. */
export interface LeasedTurn extends WorkerServices, Writer {
  lease: Lease;
  /** As they were when the lease was taken. */
  session: SessionRecord;
  execution: ExecutionRecord;
  signal: AbortSignal;
  /** Aborts `signal`. The first reason given decides what becomes of the execution. */
  stop(reason: unknown): void;
}

/** The reason for stopping a turn whose execution must end. */
export class MustEnd extends Error {
  constructor(readonly ending: Ending) {
    super(`The execution is ending as ${ending.phase}.`);
  }
}
