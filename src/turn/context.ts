// What the steps of a turn are handed. Each type extends the one before it.

import type { EngineEvent } from "../api/events.js";
import type { RunnerConfig } from "../config/runner-config.js";
import type { Environment, ProviderEnvironment } from "../domain/environment.js";
import { HoldfastError } from "../domain/errors.js";
import type { Ending, ExecutionRecord, Run } from "../domain/execution.js";
import type { Logger } from "../domain/logger.js";
import type { Mask } from "../domain/mask.js";
import type { ExecutionInput, SessionRecord } from "../domain/records.js";
import type { Policy } from "../policy/policy.js";
import type { Shell } from "../shell/shell.js";
import type { DeferredWrite, FencedWrite, Lease } from "../store/locked-execution.js";
import type { Store } from "../store/store.js";
import type { KeptServers } from "../tools/mcp/kept-servers.js";
import type { CallOrder } from "../tools/pipeline/order.js";
import type { Pipeline } from "../tools/pipeline/pipeline.js";
import type { BuiltInScope, Tool } from "../tools/tool.js";
import type { Ledger } from "../workspace/ledger.js";

/** What a worker provides to all of its turns. */
export interface WorkerServices {
  config: RunnerConfig;
  store: Store;
  shell: Shell;
  keptServers: KeptServers;
  hostId: string;
  /** The worker's own variables. Only a chosen few reach a model client or a command. */
  environment: Environment;
  log: Logger;
  /** Whether turns should suspend at their next step, so that their sessions can leave this host. */
  isDraining?(): boolean;
}

/** A turn that has its lease, which is all that ending an execution needs. Its writes are stored in the order given. */
export interface LeasedTurn extends WorkerServices {
  lease: Lease;
  /** As they were when the lease was taken. */
  session: SessionRecord;
  execution: ExecutionRecord;
  signal: AbortSignal;
  /** The runs that a person has asked to stop, as the store last said. */
  interrupted: { runs: readonly Run[] };
  /** Aborts `signal`. The first reason given decides what becomes of the execution. */
  stop(reason: unknown): void;
  write: FencedWrite;
  defer: DeferredWrite;
  /** Defers an event, and joins the pieces of one text. */
  emit(event: EngineEvent): void;
  /** Stores what was deferred, without a sync. Like every write, it rejects if the lease is lost. */
  flush(): Promise<void>;
}

/** The same turn once it has its workspace and its tools. */
export interface TurnContext extends LeasedTurn {
  input: ExecutionInput;
  providers: ProviderEnvironment;
  scope: BuiltInScope;
  policy: Policy;
  mask: Mask;
  /** `saveProgress` comes between the model's steps, so that losing the host costs one step's changes. */
  ledger: Ledger & { saveProgress(): Promise<void> };
  order: CallOrder;
  pipeline: Pipeline;
  /** They can still be listed after `closeTools`. */
  tools(): readonly Tool[];
  closeTools(): Promise<void>;
}

/** The reason for stopping a turn whose execution must end. */
export class MustEnd extends Error {
  constructor(readonly ending: Ending) {
    super(`The execution is ending as ${ending.phase}.`);
  }
}

/** A failure of the engine that another turn may get past. */
export class RetryableEngineError extends HoldfastError {}
