import type { Kysely } from "kysely";
import type { EventBody } from "../../api/events.js";
import type { CheckpointRow, CheckpointWriteRow } from "../../domain/checkpoint-rows.js";
import type { ExecutionRecord } from "../../domain/execution.js";
import type { LeftoverRecord, SavedWorkspace, WorkerRecord } from "../../domain/fleet.js";
import type {
  ApprovalRecord,
  CallRecord,
  DecisionRecord,
  ExecutionInput,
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
import type { Table } from "./columns.js";

/** What a row of each table is read as. */
export interface Records {
  orgs: { id: string; name: string; createdAt: string };
  tokens: TokenRecord;
  agents: AgentRecord;
  instances: InstanceRecord;
  sessions: SessionRecord;
  executions: ExecutionRecord;
  executionInputs: ExecutionInput;
  calls: CallRecord;
  offers: ApprovalRecord;
  decisions: DecisionRecord;
  events: { executionId: string; id: number; at: string; body: EventBody };
  notes: NoteRecord;
  spans: SpanRecord;
  /** What the model last saw of each file, and whether a file tool wrote it. A path can be too long for an index. */
  sessionFiles: { sessionId: string; pathDigest: string; path: string; seenVersion: string | null; written: boolean };
  savedFiles: SaveRecord;
  /** Where HEAD stood when the execution began, by the repository's workspace-relative path. Null before any commit. */
  firstCommits: { executionId: string; detail: Record<string, string | null> };
  changeDecisions: ChangeDecisionRecord;
  workspaceLocks: { executionId: string; hostId: string; path: string };
  audit: AuditRecord;
  rules: RuleRecord;
  outbox: OutboxRecord;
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

export type Tables = { [Name in keyof Records]: Table<Records[Name]> };
export type Queries = Kysely<Tables>;
