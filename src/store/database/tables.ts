import type { Kysely } from "kysely";
import type { EventBody } from "../../api/events.js";
import type { CheckpointRow, CheckpointWriteRow } from "../../domain/checkpoint-rows.js";
import type { ExecutionRecord } from "../../domain/execution.js";
import type { LeftoverRecord, SavedWorkspace, WorkerRecord } from "../../domain/fleet.js";
import type {
  CallRecord,
  DecisionRecord,
  ExecutionInput,
  ApprovalRecord as OfferRecord,
  SaveRecord,
  SessionRecord,
  SpanRecord,
} from "../../domain/records.js";
import type {
  ActivationRecord,
  AgentRecord,
  AuditRecord,
  ChangeDecisionRecord,
  ExtensionAddress,
  HomeMarker,
  HostRequestRecord,
  InstanceRecord,
  NoteRecord,
  OutboxRecord,
  RevisionReservation,
  RuleRecord,
  SafeModeRecord,
  ScheduledRunRecord,
  ScheduleRecord,
  TokenRecord,
} from "../records.js";
import type { Table } from "./rows.js";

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

  witnesses: HomeMarker;
  blobChunks: Table<{ blobKey: string; start: number; bytes: Buffer }>;
  checkpoints: Table<CheckpointRow & { sessionId: string; position: number; executionId: string }>;
  checkpointWrites: Table<CheckpointWriteRow & { sessionId: string }>;
  errands: Table<HostRequestRecord>;
  savedWorkspaces: Table<SavedWorkspace>;
  leftovers: Table<LeftoverRecord>;
  /** `rewoundTo` is the time of the backup, where that is known. */
  rewoundExecutions: { executionId: string; rewoundTo: string | null };
  /** Kept for good, so that a host clears its files however long it has been away. */
  deletedSessions: { id: string; deletedAt: string; blobsRemovedAt: string | null };
  /** When the agents of deleted sessions changed a directory. `place` is made of digests, and names nothing. */
  pastChanges: { place: string; beganAt: string; endedAt: string };
  schedules: Table<ScheduleRecord>;
  scheduledRuns: ScheduledRunRecord;
  counters: { series: string; total: number };
}

export type Queries = Kysely<Tables>;

export interface ExtensionTables {
  extensionRevisions: ExtensionAddress & {
    revision: string;
    sessionId: string | null;
    createdAt: string;
    packageJson: string;
  };
  extensionBindings: ActivationRecord;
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
