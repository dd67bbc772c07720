// The records that only the store and its callers know. Those of the state machines are in the domain.

import type { EventBody } from "../api/events.js";
import type { ChangeDecision, ChangeOutcome, ChangeProgress } from "../api/review.js";
import type { Schedule, ScheduleRequest } from "../api/schedules.js";
import type { AgentDefinition } from "../domain/agent-definition.js";
import type { CheckpointRow, CheckpointWriteRow } from "../domain/checkpoint-rows.js";
import type { Failure } from "../domain/errors.js";
import type { ExecutionRecord } from "../domain/execution.js";
import type { LeftoverRecord, SavedWorkspace, WorkerRecord } from "../domain/fleet.js";
import type { JsonObject } from "../domain/json.js";
import type {
  Actor,
  ApplyRecord,
  ApprovalRecord,
  CallRecord,
  DecisionRecord,
  ExecutionInput,
  Person,
  SaveRecord,
  SessionRecord,
  SpanRecord,
} from "../domain/records.js";
import type { SignalName } from "../domain/temporal-names.js";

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
  /** The approvals that a `waiting` announces. */
  offerIds: string[];
}

/** The outbox's queue for one ntfy topic or Slack channel. */
export type ChatQueue = `chat:${string}`;

/** Why a press did nothing. `about` is the Slack user to tell, or the approval of an ntfy message. */
export interface ChatNote {
  about: string;
  text: string;
}

/** A chat message that shows an open approval, with the state and approvers that it shows. */
export interface ChatMessageRecord extends Pick<ApprovalRecord, "state" | "approvers"> {
  offerId: string;
  queue: ChatQueue;
  /** What the service calls the message. Null until it is posted. */
  reference: string | null;
  /** Set while its posting or an update is in the outbox. */
  queuedAt: string | null;
}

export type OutboxMessage =
  | SignalMessage
  | NotifyMessage
  | { kind: `webhook:${string}`; body: string }
  | ({ kind: ChatQueue } & ({ offerId: string } | { executionId: string } | { note: ChatNote }));

export interface OutboxRecord {
  id: string;
  kind: OutboxMessage["kind"];
  payload: OutboxMessage;
  attempts: number;
  dueAt: string;
  createdAt: string;
}

/** What a session's system prompt is made of. */
export interface PromptRecord {
  /** The execution that `instructions` were built for. */
  executionId: string;
  instructions: string;
  /** The date and the state of git when the session began. */
  opening: string;
  /** Of the date, branch and commit that the model was last told. */
  digest: string;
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
  /** The issuer and account of a single sign-on. Only such a token expires. */
  subject: string | null;
  createdBy: string;
  createdAt: string;
  expiresAt: string | null;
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
  /** Who reads `cron`. To Temporal, both the day of the month and that of the week must match. */
  dialect: "cron" | "temporal";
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

/** A decision on files, which only the host that has them can carry out. */
export interface HostRequest {
  actor: Actor;
  executionId: string;
  request: ChangeDecision;
}

export type HostRequestOutcome = { result: ChangeOutcome } | { error: Failure };

export interface HostRequestRecord {
  id: string;
  hostId: string;
  createdAt: string;
  takenAt: string | null;
  payload: HostRequest;
  outcome: HostRequestOutcome | null;
}

/** Part of a list: at most `limit` records, from the one that follows `after` in the list's order. */
export interface PageRange<Key = { createdAt: string; id: string }> {
  after?: Key;
  limit: number;
}

export interface ScheduledRunRecord {
  executionId: string;
  scheduleId: string;
  dueAt: string;
}

/** The file in a host's home that shows whether the store and the home are of the same moment. */
export interface HomeMarker {
  hostId: string;
  number: number;
  identity: string;
}

/** One extension of one owner, which is a session or an agent. */
export interface ExtensionAddress {
  ownerId: string;
  extensionId: string;
}

export interface ActivationRecord extends ExtensionAddress {
  orgId: string;
  /** Null for an agent's. */
  sessionId: string | null;
  /** The revision that was defined last. Nobody need have seen it. */
  latest: string;
  active: string | null;
  config: JsonObject;
  /** What was active before, with its configuration. */
  previous: string | null;
  previousConfig: JsonObject;
  stoppedAt: string | null;
  updatedAt: string;
}

/** Keeps a revision stored for as long as an execution may use it. */
export interface RevisionReservation extends ExtensionAddress {
  executionId: string;
  revision: string;
  stoppedAt: string | null;
}

export interface SafeModeRecord {
  orgId: string;
  setBy: string;
  setAt: string;
}

export const toExtensionAddress = ({ ownerId, extensionId }: ExtensionAddress): ExtensionAddress => ({
  ownerId,
  extensionId,
});

/** What a row of each table is read as. */
export interface Records {
  orgs: { id: string; name: string; createdAt: string };
  tokens: TokenRecord;
  agents: AgentRecord;
  instances: InstanceRecord;
  sessions: SessionRecord;
  executions: ExecutionRecord;
  executionInputs: ExecutionInput;
  /** `field` is `task`, `place`, `person`, `branch` or the id of a call. */
  searchTexts: { executionId: string; field: string; folded: string };
  calls: CallRecord;
  offers: ApprovalRecord;
  decisions: DecisionRecord;
  events: { executionId: string; id: number; at: string; body: EventBody };
  notes: NoteRecord;
  /** The steering messages that came with an `Idempotency-Key`. */
  steeringKeys: { executionId: string; idempotencyKey: string; requestDigest: string };
  prompts: { sessionId: string; detail: PromptRecord };
  spans: SpanRecord;
  /** What the model last saw of each file, and whether a file tool wrote it. A path can be too long for an index. */
  sessionFiles: { sessionId: string; pathDigest: string; path: string; seenVersion: string | null; written: boolean };
  savedFiles: SaveRecord;
  /** Where HEAD stood when the execution began, by the repository's workspace-relative path. Null before any commit. */
  firstCommits: { executionId: string; detail: Record<string, string | null> };
  changeDecisions: ChangeDecisionRecord;
  applies: ApplyRecord;
  discards: ChangeProgress & { id: string; executionId: string; path: string; aliveAt: string };
  workspaceLocks: { executionId: string; hostId: string; path: string };
  audit: AuditRecord;
  rules: RuleRecord;
  outbox: OutboxRecord;
  chatMessages: ChatMessageRecord;
  workers: WorkerRecord;
  fingerprints: { name: string; fingerprint: string };
  witnesses: HomeMarker;
  blobChunks: { blobKey: string; start: number; bytes: Buffer };
  checkpoints: CheckpointRow & { sessionId: string; position: number; executionId: string };
  checkpointWrites: CheckpointWriteRow & { sessionId: string };
  errands: HostRequestRecord;
  savedWorkspaces: SavedWorkspace;
  leftovers: LeftoverRecord;
  /** `rewoundTo` is the time of the backup, where that is known. */
  rewoundExecutions: { executionId: string; rewoundTo: string | null };
  /** Kept for good, so that a host clears its files however long it has been away. */
  deletedSessions: { id: string; deletedAt: string; blobsRemovedAt: string | null };
  /** When the agents of deleted sessions changed a directory. `place` is made of digests, and names nothing. */
  pastChanges: { place: string; beganAt: string; endedAt: string };
  schedules: ScheduleRecord;
  scheduledRuns: ScheduledRunRecord;
  counters: { series: string; total: number };
  extensionRevisions: ExtensionAddress & {
    revision: string;
    sessionId: string | null;
    createdAt: string;
    packageJson: string;
  };
  extensionBindings: Omit<ActivationRecord, "config" | "previousConfig"> & {
    configJson: string | null;
    previousConfigJson: string | null;
  };
  extensionLeases: RevisionReservation;
  extensionSets: {
    executionId: string;
    position: number;
    digest: string;
    /** The activation that made this set. Null for the one that the execution began with. */
    callId: string | null;
    createdAt: string;
    membersJson: string;
  };
  /** A row for each process that may be alive. */
  extensionRuns: ExtensionAddress & {
    id: string;
    executionId: string;
    orgId: string;
    deadlineAt: string;
    stoppedAt: string | null;
  };
  extensionSafeModes: SafeModeRecord;
}
