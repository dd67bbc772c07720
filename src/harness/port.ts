import type { EngineEvent } from "../api/events.js";
import type { RunnerConfigInput } from "../config/runner-config.js";
import type { AgentDefinition } from "../domain/agent-definition.js";
import type { CallAnswer, CallRequest, CallResult, EngineTool } from "../domain/call.js";
import type { CheckpointRows } from "../domain/checkpoint-rows.js";
import type { ProviderEnvironment } from "../domain/environment.js";
import type { Failure } from "../domain/errors.js";
import type { JsonObject } from "../domain/json.js";
import type { Logger } from "../domain/logger.js";
import type { ModelUsage } from "../domain/schemas.js";
import type { ToolSpec } from "../tools/tool.js";

/** Translates between one engine and the turn. One instance serves concurrent turns. */
export interface HarnessAdapter {
  readonly capabilities: HarnessCapabilities;
  boot(config?: RunnerConfigInput): Promise<void>;
  /** Never rejects. Returns only when nothing that it started can still use the turn. */
  runTurn(turn: Turn): Promise<TurnOutcome>;
  /** Called after each turn. Drops whatever is held in memory for the session. Stored state stays. */
  releaseSession(sessionId: string): Promise<void>;
  shutdown(): Promise<void>;
}

export interface HarnessCapabilities {
  /** Whether the thread is `thread-<sessionId>`, or an id that the engine mints. */
  threadId: "session" | "engine";
  /** Whether the engine's sub-agents pass the gate, or are switched off. */
  subagents: "gated" | "none";
}

export type TurnOutcome =
  | { kind: "completed"; text: string }
  /** The engine stopped because the turn said `suspended`, because its signal aborted, or to `retry` later. */
  | { kind: "suspended"; retry?: DelayedRetry }
  /** A retryable failure gets another turn, after a pause that grows while no progress is made. */
  | { kind: "failed"; error: Failure; retryable: boolean };

/** A long wait before a model request is made again. It is spent between turns, with no worker slot. */
export interface DelayedRetry {
  afterMs: number;
  /** How often the request has failed. The next turn has it as `earlierAttempts`. */
  attempts?: number;
  /** What the execution fails with if it has waited too long or too often. */
  error: Failure;
}

/** Something that the engine must tell its model: a steering message, a discarded file, a warning. */
export interface Note {
  id: string;
  text: string;
}

export interface TurnAttachment {
  name: string;
  mediaType: string;
  /** Where the file is on this host. */
  hostPath: string;
  /** Where `read_file` finds it. */
  toolPath: string;
}

/** A call whose result no engine process has taken yet. */
export interface UndeliveredCall {
  request: CallRequest;
  /** Undefined while the call is open. */
  result: CallResult | undefined;
}

/** All that an adapter may know and do. Once `signal` has aborted, any method may reject with its reason. */
export interface Turn {
  readonly executionId: string;
  readonly sessionId: string;
  readonly turnSeq: number;
  /** Empty until an engine that mints its own id has saved one. */
  readonly threadId: string;
  /** Rises with every attempt in the session. State written under a lower number than the latest must be refused. */
  readonly lease: number;
  readonly agent: AgentDefinition;
  readonly message: string;
  readonly attachments: readonly TurnAttachment[];
  /** The system prompt: the agent's and the project's instructions, skills, the gate, and where the model is. */
  readonly instructions: string;
  readonly workspaceDir: string;
  /**
   * A directory of the engine's own, outside the workspace, that lasts as long as the session. A backup takes each
   * `*.db` directly in it for a SQLite database, and copies that at one instant with the journal. Its `home` folder is
   * for caches, and does not move to another host.
   */
  readonly engineDir: string;
  /** What is written here, `read_file` shows under `/.holdfast`. */
  readonly filesDir: string;
  readonly providers: ProviderEnvironment;
  /** A clean environment for an engine's process. */
  readonly environment: Readonly<Record<string, string>>;
  readonly tools: readonly ToolSpec[];
  readonly signal: AbortSignal;
  readonly log: Logger;

  /** What `saveState` last stored in this session, or null. If it speaks of state that is gone, fail loudly. */
  readonly state: JsonObject | null;
  /** Durably stores a small record of the engine's, and the thread id if the engine has minted one. */
  saveState(state: JsonObject, threadId?: string): Promise<void>;
  /** The session's checkpoints in the store, which every host reaches and the lease fences. */
  readonly checkpointRows?: CheckpointRows;
  /**
   * In a fleet, makes `engineDir` as it is now outlast this host. Call it while the engine is not writing, and before
   * `saveState` or `markDelivered` records anything that depends on those files.
   */
  shareEngineDir(): Promise<void>;
  /** The session's ended executions, oldest first, for an engine that keeps no history of its own. */
  history(): Promise<{ message: string; result: string | null }[]>;

  /** Sends a call through the pipeline. Asking again for the same call gives the same answer and runs nothing. */
  call(request: CallRequest, engineTool?: EngineTool): Promise<CallAnswer>;
  /** The result of a settled call of this session, if the journal has one. Runs nothing. */
  recall(request: CallRequest): Promise<CallResult | undefined>;
  /** The session's calls, in order, that `markDelivered` has not been given. For engines without stable keys. */
  undelivered(): Promise<UndeliveredCall[]>;
  /** Records that the engine durably has these calls' results and these notes. */
  markDelivered(ids: readonly string[]): Promise<void>;
  /** The session's notes that `markDelivered` has not been given, oldest first. Read them before each step. */
  notes(): Promise<Note[]>;

  /** The `attempts` of the `retry` that this turn follows, until usage is recorded. */
  readonly earlierAttempts?: number;
  /** Ask before each model request: it counts the step, and suspends at a pause or a limit. */
  beginStep(): Promise<"go" | "suspended">;
  /** Report after each model request. */
  recordUsage(usage: ModelUsage): Promise<void>;
  emit(event: EngineEvent): void;
}
