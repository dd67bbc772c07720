import type { JsonObject } from "./json.js";

/** States in which a call still has something ahead of it. */
export const OPEN_CALL_STATES = ["held", "approved", "allowed", "running", "unknown"] as const;

/** Ends of a call that the model cannot count on having run. A cancelled call has no later ones. */
export const NOT_RUN_STATES = ["refused", "denied", "skipped", "rejected", "expired", "abandoned"] as const;

export type CallState =
  (typeof OPEN_CALL_STATES)[number] | (typeof NOT_RUN_STATES)[number] | "completed" | "failed" | "cancelled";

/** The part of a call that the state machine owns. */
export interface CallLife {
  state: CallState;
  /** Rises with each start. A (call, run number) pair is claimed once and never used again. */
  runNumber: number;
  /** Who let the latest run go ahead. */
  clearedBy: "policy" | "person" | null;
  /** An earlier run may have happened, so only a person who is told that can start another. */
  mayHaveRun: boolean;
}

type Admission = "allow" | "hold" | "deny" | "refuse";

export type CallMove =
  | "approve"
  | "skip"
  | "reject"
  | "expire"
  /** A person answered a question. The answer is the call's result, and nothing runs. */
  | "answer"
  /** The approval no longer covers the call. */
  | "void"
  /** The call failed a second look at its arguments or at policy. */
  | "refuse"
  | "deny"
  | "start"
  /** The run is proved not to have begun, and never can. */
  | "unstart"
  | "complete"
  | "fail"
  /** The run began and nobody saw it end. */
  | "lose"
  /** The journal was restored from a backup, so whatever was open may have run since. */
  | "rewind"
  | "cancel";

const ADMITTED: Record<Admission, CallState> = { allow: "allowed", hold: "held", deny: "denied", refuse: "refused" };

export function admitCall(admission: Admission): CallLife {
  const clearedBy = admission === "allow" ? "policy" : null;
  return { state: ADMITTED[admission], runNumber: 0, clearedBy, mayHaveRun: false };
}

/** The one definition of a call's life. Returns undefined where the move is not a legal one. */
export function moveCall(life: CallLife, move: CallMove): CallLife | undefined {
  const { runNumber, clearedBy, mayHaveRun } = life;
  const to = (state: CallState, rest?: Partial<CallLife>): CallLife => ({
    state,
    runNumber,
    clearedBy,
    mayHaveRun,
    ...rest,
  });
  // A call that may have run never ends in a state that says it did not.
  const notRun = (state: CallState): CallLife => to(mayHaveRun ? "abandoned" : state);

  if (move === "rewind" && !isSettled(life.state)) return to("unknown", { clearedBy: null, mayHaveRun: true });

  switch (life.state) {
    case "held":
    case "unknown":
      if (move === "approve") return to("approved", { clearedBy: "person" });
      if (move === "answer") return to("completed");
      if (move === "skip") return notRun("skipped");
      if (move === "reject") return notRun("rejected");
      if (move === "expire") return notRun("expired");
      if (move === "cancel") return notRun("cancelled");
      return undefined;
    case "approved":
    case "allowed":
      if (move === "start") return to("running", { runNumber: runNumber + 1 });
      if (move === "void") return to(mayHaveRun ? "unknown" : "held", { clearedBy: null });
      if (move === "refuse") return notRun("refused");
      if (move === "deny") return notRun("denied");
      if (move === "cancel") return notRun("cancelled");
      return undefined;
    case "running":
      if (move === "complete") return to("completed");
      if (move === "fail") return to("failed");
      if (move === "unstart") return to(clearedBy === "person" ? "approved" : "allowed");
      if (move === "lose") return to("unknown", { clearedBy: null, mayHaveRun: true });
      if (move === "cancel") return to("cancelled");
      return undefined;
    default:
      return undefined;
  }
}

export function isSettled(state: CallState): boolean {
  return !OPEN_CALL_STATES.some((open) => open === state);
}

export const CALL_STATUS = {
  held: "WAITING_APPROVAL",
  approved: "PENDING",
  allowed: "PENDING",
  running: "RUNNING",
  unknown: "UNKNOWN",
  completed: "COMPLETED",
  failed: "FAILED",
  refused: "FAILED",
  denied: "DENIED",
  skipped: "SKIPPED",
  rejected: "REJECTED",
  expired: "REJECTED",
  cancelled: "CANCELLED",
  abandoned: "UNKNOWN",
} as const satisfies Record<CallState, string>;

/** A call as an engine asks for it. */
export interface CallRequest {
  /**
   * Where the call stands in the conversation: unique in the session, and the same after a crash.
   * Not the provider's call id, which providers reuse.
   */
  key: string;
  tool: string;
  args: JsonObject;
  /** Why the model's arguments cannot be trusted (cut off, not JSON). Such a call is refused. */
  malformed?: string;
  /** The delegating call, when a sub-agent asks. */
  parentCallId?: string;
  /** Names the model's reply that holds the call. If one of its calls does not run, later changes in it do not either. */
  reply?: string;
  /** What the model said along with the call. Shown to the approver as the agent's reason. */
  rationale?: string;
}

export interface Media {
  mediaType: string;
  base64: string;
}

/** What the model reads as the outcome of a call. */
export interface CallResult {
  callId: string;
  text: string;
  isError: boolean;
  media?: Media[];
}

export type CallAnswer =
  | { kind: "result"; result: CallResult }
  /** Held for a person, or paused. Stop the engine once the calls beside it have settled. */
  | { kind: "suspended" };

/** Runs a tool that lives inside the engine and touches nothing outside it. It runs again after a suspension. */
export type EngineTool = (callId: string) => Promise<{ text: string; isError: boolean } | "suspended">;
