import type { ColumnType } from "kysely";
import type { EventBody } from "../api/events.js";
import type { Schedule, ScheduleRequest } from "../api/operations.js";
import type { ChangeDecision, ChangeOutcome } from "../api/review.js";
import type { AgentDefinition } from "../domain/agent-definition.js";
import type { CheckpointRow, CheckpointWriteRow } from "../domain/checkpoint-rows.js";
import type { Failure } from "../domain/errors.js";
import type { LeftoverRecord, SavedWorkspace, WorkerRecord } from "../domain/fleet.js";
import type { JsonObject } from "../domain/json.js";
import type {
  Actor,
  CallRecord,
  DecisionRecord,
  ExecutionInput,
  ExecutionRecord,
  OfferRecord,
  Person,
  SaveRecord,
  SessionRecord,
  SpanRecord,
} from "../domain/records.js";
import type { SignalName } from "../domain/temporal-names.js";
import type { ExtensionTables } from "./extension-tables.js";

export interface AgentRecord {
  id: string;
  orgId: string;
  /** Null for a definition that came inline with an execution. Such an agent is not listed. */
  name: string | null;
  definition: AgentDefinition;
  createdAt: string;
  updatedAt: string;
  deletedAt: string | null;
}

export interface InstanceRecord {
  id: string;
  orgId: string;
  agentId: string;
  /** Null for the instance that an agent gets when it is run without one. */
  name: string | null;
  variables: Record<string, string>;
  /** Values by name, encrypted as a whole by the vault. */
  sealedSecrets: string | null;
  createdAt: string;
  updatedAt: string;
  deletedAt: string | null;
}

export interface SignalMessage {
  kind: "signal";
  signal: SignalName;
  turnSeq?: number;
  sessionId: string;
  executionId: string;
}

export interface NotifyMessage {
  kind: "notify";
  event: "waiting" | "ended";
  orgId: string;
  executionId: string;
  /** The offers that a `waiting` announces. */
  offerIds: string[];
}

export type OutboxMessage = SignalMessage | NotifyMessage | { kind: `webhook:${string}`; body: string };

export interface OutboxRecord {
  id: string;
  kind: OutboxMessage["kind"];
  payload: OutboxMessage;
  attempts: number;
  dueAt: string;
  createdAt: string;
}

export interface NoteRecord {
  id: string;
  sessionId: string;
  /** Set when the note is for that execution. */
  executionId: string | null;
  /** A person's message, which passes to the next execution if its own ends without reading it. */
  steering: boolean;
  /** The order in the session. */
  position: number;
  text: string;
  delivered: boolean;
}

export interface RuleRecord {
  id: string;
  orgId: string;
  /** The directory, repository or session in which the rule holds. */
  scope: string;
  rule: string;
  createdBy: string;
  createdAt: string;
}

export interface TokenRecord {
  id: string;
  orgId: string;
  name: string;
  role: "viewer" | "submitter" | "approver" | "admin";
  hash: string;
  createdBy: string;
  createdAt: string;
  revokedAt: string | null;
}

export interface ChangeDecisionRecord {
  id: string;
  orgId: string;
  executionId: string;
  action: "keep" | "discard" | "undo";
  detail: JsonObject;
  actorName: string;
  createdAt: string;
}

/** A change to who or what may act, or an approval that ran despite drift. */
export interface AuditRecord {
  id: string;
  orgId: string;
  executionId: string | null;
  actorName: string;
  action: string;
  detail: JsonObject;
  createdAt: string;
}

export interface ScheduleRecord {
  id: string;
  orgId: string;
  name: string;
  cron: string;
  timeZone: string;
  overlap: Schedule["overlap"];
  pausedAt: string | null;
  title: string;
  submitter: Person;
  /** The request, without its environment. Null once the schedule is deleted. */
  payload: ScheduleRequest["request"] | null;
  sealedEnvironment: string | null;
  /** Set while a run is due. There is room for only one, so runs cannot pile up. */
  dueAt: string | null;
  /** A firing for this time or an earlier one is a repeat. */
  lastDueAt: string;
  lastOutcome: NonNullable<Schedule["last_due"]>["outcome"] | null;
  error: Failure | null;
  createdAt: string;
  /** The row stays until Temporal has forgotten the schedule. */
  deletedAt: string | null;
}

/** Columns that hold JSON text, in whichever table. Free text is among them: JSON keeps NUL and lone surrogates intact. */
export const JSON_COLUMNS = [
  "approvers",
  "args",
  "attachments",
  "body",
  "comment",
  "definition",
  "detail",
  "editedArgs",
  "engineState",
  "error",
  "grantedTools",
  "harnesses",
  "hold",
  "inherited",
  "manifest",
  "message",
  "opener",
  "operatorPolicy",
  "outcome",
  "output",
  "outputSchema",
  "payload",
  "prepared",
  "rationale",
  "result",
  "shown",
  "submitter",
  "terms",
  "text",
  "title",
  "usage",
  "variables",
  "workspace",
] as const;

/** SQLite gives these back as numbers. */
export const BOOLEAN_COLUMNS = [
  "acceptDrift",
  "alwaysAllow",
  "delivered",
  "inEngine",
  "mayHaveRun",
  "steering",
  "turnOpen",
];

type JsonColumn = (typeof JSON_COLUMNS)[number];

/** A record, or part of one, as it is written. */
export type Row<Fields> = { [Name in keyof Fields]: Name extends JsonColumn ? string : Fields[Name] };

type Table<Fields> = {
  [Name in keyof Fields]: Name extends JsonColumn ? ColumnType<Fields[Name], string, string> : Fields[Name];
};

export interface Tables extends ExtensionTables {
  orgs: Table<{ id: string; name: string; createdAt: string }>;
  tokens: Table<TokenRecord>;
  agents: Table<AgentRecord>;
  instances: Table<InstanceRecord>;
  sessions: Table<SessionRecord>;
  executions: Table<ExecutionRecord>;
  executionInputs: Table<ExecutionInput>;
  calls: Table<CallRecord>;
  offers: Table<OfferRecord>;
  decisions: Table<DecisionRecord>;
  events: Table<{ executionId: string; id: number; at: string; body: EventBody }>;
  notes: Table<NoteRecord>;
  spans: Table<SpanRecord>;
  /** What the model last saw of each file, and whether a file tool wrote it. A path can be too long for an index. */
  sessionFiles: { sessionId: string; pathDigest: string; path: string; seenVersion: string | null; written: boolean };
  savedFiles: SaveRecord;
  /** Where HEAD stood when the execution began, by the repository's workspace-relative path. Null before any commit. */
  firstCommits: Table<{ executionId: string; detail: Record<string, string | null> }>;
  changeDecisions: Table<ChangeDecisionRecord>;
  workspaceLocks: Table<{ executionId: string; hostId: string; path: string }>;
  audit: Table<AuditRecord>;
  rules: Table<RuleRecord>;
  outbox: Table<OutboxRecord>;
  workers: Table<WorkerRecord>;
  fingerprints: Table<{ name: string; fingerprint: string }>;
  /** The file in each host's home that shows whether the store and the home are of the same moment. */
  witnesses: { hostId: string; number: number; identity: string };
  blobChunks: Table<{ blobKey: string; start: number; bytes: Buffer }>;
  checkpoints: Table<CheckpointRow & { sessionId: string; position: number; executionId: string }>;
  checkpointWrites: Table<CheckpointWriteRow & { sessionId: string }>;
  errands: Table<ErrandRecord>;
  savedWorkspaces: Table<SavedWorkspace>;
  leftovers: Table<LeftoverRecord>;
  /** `rewoundTo` is the time of the backup, where that is known. */
  rewoundExecutions: { executionId: string; rewoundTo: string | null };
  /** Kept for good, so that a host clears its files however long it has been away. */
  deletedSessions: { id: string; deletedAt: string; blobsRemovedAt: string | null };
  /** When the agents of deleted sessions changed a directory. `place` is made of digests, and names nothing. */
  pastChanges: { place: string; beganAt: string; endedAt: string };
  schedules: Table<ScheduleRecord>;
  scheduledRuns: { executionId: string; scheduleId: string; dueAt: string };
  counters: { series: string; total: number };
}

/** A decision on files, which only the host that has them can carry out. */
export interface Errand {
  actor: Actor;
  executionId: string;
  request: ChangeDecision;
}

export type ErrandOutcome = { result: ChangeOutcome } | { error: Failure };

export interface ErrandRecord {
  id: string;
  hostId: string;
  createdAt: string;
  takenAt: string | null;
  payload: Errand;
  outcome: ErrandOutcome | null;
}
