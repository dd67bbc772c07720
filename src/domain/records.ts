// What the store holds, as the rest of the code reads it. Times are ISO 8601 in UTC.

import type { AgentDefinition } from "./agent-definition.js";
import type { CallLife, Media } from "./call.js";
import type { ApprovalTerms } from "./effect.js";
import type { Json, JsonObject } from "./json.js";
import type { PolicyDefinition } from "./policy-definition.js";
import type { Action, Attachment, Exhibit } from "./schemas.js";

/** Whoever asks for something: a token's holder, or a program that uses the library. */
export interface Actor {
  id: string;
  name: string;
  orgId: string;
}

export type Person = Pick<Actor, "id" | "name">;

export type Workspace =
  | {
      kind: "directory";
      path: string;
      /** For a directory in a linked git worktree: the same place in the repository's main checkout. */
      mainPath?: string;
    }
  | {
      kind: "managed";
      repo?: string;
      ref?: string;
      worktree?: Worktree;
      /** The agent's `setup` commands, until they are over. */
      setup?: string[];
    };

/** Where a task's own checkout comes from, and where its result goes. */
export interface Worktree {
  /** The top of the user's checkout. */
  top: string;
  /** Where the user started the task, relative to `top`. */
  subdirectory: string;
  /** As for a directory. */
  mainPath?: string;
  commit: string;
  branch: string;
  /** The commit that Holdfast last put on the branch in the user's repository. */
  published?: string;
  /** The snapshot that the task's work is counted from, where that is not the session's first. */
  baseSnapshot?: string;
}

export const findWorktree = (workspace: Workspace): Worktree | undefined =>
  workspace.kind === "managed" ? workspace.worktree : undefined;

export const worktreeSource = ({ top, subdirectory }: Worktree): string =>
  subdirectory ? `${top}/${subdirectory}` : top;

/** One `apply` that has not been undone. */
export interface ApplyRecord {
  sessionId: string;
  /** The order in the session, from 1. */
  position: number;
  executionId: string;
  /** The worktree's state that was applied. */
  snapshot: string;
  /** Trees of the user's files that it changed. */
  filesBefore: string;
  filesAfter: string;
  /** `partial` while the files are being changed, in either direction, and after a crash then. */
  state: "partial" | "applied";
  createdAt: string;
}

export interface SessionRecord {
  id: string;
  orgId: string;
  instanceId: string;
  harness: string;
  /** Who made it, by a first message or by a fork. */
  opener: Person;
  /** `caller` when the user's own workflow runs the turns, so that Holdfast signals nothing. */
  driver: "workflow" | "caller";
  /** The id that the engine minted, or empty. */
  engineThreadId: string;
  engineState: JsonObject | null;
  workspace: Workspace;
  /** Where its files come from, for people to read: an address without credentials, or a path. */
  repository: string | null;
  /** Set once the workspace exists. From then on, its absence is an error. */
  workspaceDir: string | null;
  hostId: string | null;
  lease: number;
  /** For a fork: the execution that was forked, the choices that it hands on, and the files that it could not. */
  inherited?: (SessionChoices & { forkedFrom?: string; leftOut?: string[] }) | null;
  createdAt: string;
}

/** What a request asked for that holds for the rest of its session, until another request changes it. */
export type SessionChoices = Pick<ExecutionInput, "model" | "mode" | "agentFile">;

/** What an execution was given. It is pinned at submission, and kept apart because it can be large. */
export interface ExecutionInput {
  executionId: string;
  message: string;
  definition: AgentDefinition;
  /** The request's own model and mode, which later executions of the session inherit. */
  model: string | null;
  mode: NonNullable<AgentDefinition["mode"]> | null;
  /** Set for a push: the execution fails unless this command succeeds. */
  pushCommand: string | null;
  operatorPolicy: PolicyDefinition | null;
  agentFile: string | null;
  attachments: Attachment[];
  outputSchema: JsonObject | null;
  /** The launch environment, encrypted. Erased when the execution ends, or its plan is no longer open. */
  sealedEnvironment: string | null;
}

/** Why a call is put to a person. */
export interface Hold {
  explanation: string;
  terms: ApprovalTerms;
  /** Set when drift voided an earlier approval. */
  changedPaths?: string[];
  /** Set when the approver is told that the call destroys bytes for good. */
  irreversible?: string;
  /** Set when its approval is opened. */
  bound?: BoundInputs;
}

/** What an approval covers besides the call and the workspace's snapshot. */
export interface BoundInputs {
  /** The ids of the open calls that were asked for before this one. The approver expects them to run first. */
  after: string[];
  /** The command as it was shown. An edit does not change this. */
  command?: string;
  /** A digest of each program, script, hook and configuration file that the command would use, by path. */
  files: Record<string, string>;
  /** The object that each ref which the command would push points to. */
  refs: Record<string, string>;
  /** A call in `after` makes commits or switches branches, so the refs hold only until the batch starts. */
  refsMayMove?: boolean;
  /** The workspace's branch as the approval named it. */
  branch?: string | null;
}

export interface CallOutcome {
  text: string;
  exitCode?: number;
  outputBytes?: number;
  /** How the command stands that this call started in the background. */
  background?: "running" | "exited" | "stopped" | "unknown";
  /** The head and tail of its result, once it has ended. People see this in place of `text`. */
  backgroundText?: string;
  media?: Media[];
}

export interface CallRecord extends CallLife {
  id: string;
  sessionId: string;
  executionId: string;
  /** The order in the execution, from 1. */
  position: number;
  requestKey: string;
  parentCallId: string | null;
  /** The same for the calls that the model made together, before it had read any of their results. */
  reply: string | null;
  tool: string;
  /** As the model sent them. */
  args: JsonObject;
  editedArgs: JsonObject | null;
  message: string;
  rationale: string | null;
  /** The tool lives in the engine, so the turn can neither perform nor recover it. */
  inEngine: boolean;
  hold: Hold | null;
  /** Who has approved the arguments as they now stand. */
  approvers: Person[];
  comment: string | null;
  hostId: string | null;
  prepared: Json;
  streamedOffset: number;
  outcome: CallOutcome | null;
  delivered: boolean;
  createdAt: string;
  updatedAt: string;
}

/** What the approver is shown. It never changes once the approval is open. */
export interface ShownCall {
  reason: "policy" | "workspace_changed" | "outcome_unknown" | "question";
  tool: string;
  args: JsonObject;
  cwd: string;
  message: string;
  changed_paths?: string[];
  explanation: string;
  rationale?: string;
  exhibits?: Exhibit[];
}

export interface ApprovalRecord {
  id: string;
  orgId: string;
  sessionId: string;
  executionId: string;
  callId: string;
  /** The call's position. */
  position: number;
  state: "open" | "approved" | "answered" | "skipped" | "rejected" | "expired" | "replaced" | "cancelled";
  shown: ShownCall;
  repository: string | null;
  branch: string | null;
  terms: ApprovalTerms;
  approvers: Person[];
  snapshot: string;
  binding: string;
  createdAt: string;
  expiresAt: string | null;
  closedAt: string | null;
}

/** One answer to one approval. These rows are the audit trail, and are never changed. */
export interface DecisionRecord {
  id: string;
  orgId: string;
  executionId: string;
  offerId: string;
  actorId: string;
  actorName: string;
  action: Action | "expire";
  editedArgs: JsonObject | null;
  comment: string | null;
  acceptDrift: boolean;
  alwaysAllow: boolean;
  createdAt: string;
}

/** A stretch of time in which a turn held the workspace. A change set is the spans of one `turnSeq`. */
export interface SpanRecord {
  executionId: string;
  sessionId: string;
  /** The session's lease when the span opened, which orders the spans. */
  lease: number;
  turnSeq: number;
  snapshotBefore: string;
  /** Null while the turn is open, or if the workspace could not be read when it ended. */
  snapshotAfter: string | null;
  startedAt: string;
  endedAt: string | null;
  detail: {
    /** Why the last snapshot failed, and a snapshot of only the files known before, if that could be taken. */
    failure?: string;
    partialSnapshot?: string | null;
    /** It lies between two turns, when a background command ran and the directory was free for others. */
    unattended?: true;
  } | null;
}

/** Files as a file tool found them, saved before it changed them because no snapshot had these bytes. */
export interface SaveRecord {
  executionId: string;
  /** The span's. */
  lease: number;
  /** The order in the execution, from 1. */
  position: number;
  /** A `baseline` is of ignored files, whose review starts here. A `version` is of files that changed during the span. */
  kind: "baseline" | "version";
  tree: string;
  savedAt: string;
}

export const argsToRun = (call: Pick<CallRecord, "args" | "editedArgs">): JsonObject => call.editedArgs ?? call.args;
