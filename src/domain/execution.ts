import type { Failure } from "./errors.js";
import type { Json, JsonObject } from "./json.js";
import { LIMITS } from "./limits.js";
import type { Person } from "./records.js";
import type { Usage } from "./schemas.js";
import { formatDuration } from "./text.js";

export const OPEN_PHASES = ["PENDING", "IN_PROGRESS", "WAITING_FOR_APPROVAL", "PAUSED"] as const;
export const ENDED_PHASES = ["COMPLETED", "FAILED", "CANCELLED", "TERMINATED"] as const;

export type EndedPhase = (typeof ENDED_PHASES)[number];
export type Phase = (typeof OPEN_PHASES)[number] | EndedPhase;

export function hasEnded(phase: Phase): phase is EndedPhase {
  return ENDED_PHASES.some((ended) => ended === phase);
}

/** Why a turn that is due has to wait. The workflow sleeps until `until`, or until it is woken, and then asks again. */
export type Wait =
  /** `error` is set once the wait has run out. */
  | { reason: "directory"; until: string | null; error?: Failure }
  /** `waitedMs` includes the waits before it, since the last progress. */
  | { reason: "model"; until: string; waitedMs: number; attempts?: number }
  /** The agent called `wait`. Whatever ends that early moves `until` to the present. */
  | { reason: "agent"; until: string }
  | { reason: "host"; until: null; text: string };

/** One run of one call. */
export interface Run {
  callId: string;
  runNumber: number;
}

export const isSameRun =
  (a: Run) =>
  (b: Run): boolean =>
    a.callId === b.callId && a.runNumber === b.runNumber;

/** A command whose call has returned. It is on its execution's list until the model has been told of its end. */
export interface BackgroundCommand extends Run {
  /** The start of its text. */
  title: string;
  startedAt: string;
  /** The delegation of the sub-agent that started it. */
  parentCallId?: string;
  /** If a person approved it: the absolute paths of what it would run, where the agent could change that. */
  inputs?: string[];
  /** Set once its host has seen it end, or has lost sight of it. The model may hear of that much later. */
  end?: { state: "exited" | "stopped" | "unknown"; exitCode?: number };
}

/** The store and the turn treat this tool apart: its call stays open between turns. */
export const WAIT = "wait";

/** A sub-agent hears only of its own commands. The main agent is also left with those of sub-agents that are done. */
export const isToldTo =
  (parentCallId: string | null) =>
  (command: BackgroundCommand): boolean =>
    parentCallId === null || command.parentCallId === parentCallId;

export interface ExecutionRecord {
  id: string;
  orgId: string;
  sessionId: string;
  /** The order in the session, from 1. */
  position: number;
  agentId: string;
  instanceId: string;
  title: string;
  submitter: Person;
  /** As of its latest snapshot. */
  branch: string | null;
  phase: Phase;
  turnSeq: number;
  requested: "pause" | "cancel" | null;
  /** A turn has begun and has not been suspended or ended. It may have died. */
  turnOpen: boolean;
  /** Turns begun since the last progress. */
  stalledTurns: number;
  /** It stays until a turn has its workspace, a person is awaited, or the execution ends. */
  wait: Wait | null;
  background: BackgroundCommand[];
  /** The runs that a person has asked to stop. */
  interrupted: Run[];
  /** The position of the latest note that the engine was handed or that ended a `wait`. */
  seenNote: number;
  /** Its place in a directory's queue, from when a turn is due until that turn has the lock. */
  queuedDir: string | null;
  queuedAt: string | null;
  /** The snapshot that approved calls were shown against. */
  seal: string | null;
  /** The call that started once the seal was checked. The rest of its batch is not checked again. */
  sealSpentBy: string | null;
  driftAcceptedBy: string | null;
  /** Tools under `approve_all`. */
  grantedTools: string[];
  usage: Usage;
  lastEventId: number;
  lastCallPosition: number;
  result: string | null;
  output: Json;
  /** Why it ended; until then, why the last turn failed. */
  error: Failure | null;
  /** The session's engine state when this execution ended. */
  engineState: JsonObject | null;
  idempotencyKey: string | null;
  requestDigest: string;
  createdAt: string;
  startedAt: string | null;
  deadlineAt: string | null;
  /** The last write, or sign of life from a turn. */
  movedAt: string;
  /** When the sweep last woke its workflow. */
  sweptAt: string | null;
  endedAt: string | null;
}

export type Ending =
  | { phase: "COMPLETED"; result: string; output?: Json }
  | { phase: Exclude<EndedPhase, "COMPLETED" | "CANCELLED">; error: Failure }
  | { phase: "CANCELLED" };

const MAX_BACKOFF_MS = 60_000;

const TIME_LIMIT: Failure = {
  code: "time_limit",
  message: "The execution reached limits.max_wall_seconds; raise that limit and continue the session to go on.",
};

/** The end that an open execution has to come to without another turn, if any. */
export function forcedEnding(
  execution: Pick<ExecutionRecord, "requested" | "deadlineAt">,
  now: string,
): Ending | undefined {
  if (execution.requested === "cancel") return { phase: "CANCELLED" };
  if (execution.deadlineAt !== null && execution.deadlineAt <= now) return { phase: "TERMINATED", error: TIME_LIMIT };
  return undefined;
}

/** Asked only between turns, since a turn that is alive also counts as stalled until it makes progress. */
export function exhaustedEnding({ stalledTurns, error, wait }: ExecutionRecord): Ending | undefined {
  if (wait?.reason === "directory" && wait.error) return { phase: "FAILED", error: wait.error };
  if (stalledTurns < LIMITS.executions.stalledTurns) return undefined;
  const message = `${stalledTurns} turns in a row were cut off without progress; look at the worker's log, then continue the session.`;
  return { phase: "FAILED", error: error ?? { code: "recovery_exhausted", message } };
}

/** Whether it waits between two turns while a command of its own may be changing the workspace. */
export const waitsBesideCommand = ({ wait, background }: ExecutionRecord): boolean =>
  background.length > 0 && (wait?.reason === "agent" || wait?.reason === "model");

export function describeAgentWait({ background }: ExecutionRecord, leftMs: number): string {
  const commands = background.map(({ title }) => `\`${title}\``).join(", ");
  const left = formatDuration(leftMs);
  return commands ? `Waiting up to ${left} for ${commands}.` : `Waiting ${left}, or until a message comes.`;
}

export function awaitsPerson({ phase }: ExecutionRecord): boolean {
  return phase === "WAITING_FOR_APPROVAL" || phase === "PAUSED";
}

/** The first recoveries follow at once, and later ones after 1 s, 2 s, 4 s and so on. */
export function backoffMs(stalledTurns: number): number {
  return stalledTurns < 3 ? 0 : Math.min(1000 * 2 ** (stalledTurns - 3), MAX_BACKOFF_MS);
}
