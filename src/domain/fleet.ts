// What the store holds about workers and hosts. A host is a home: its workers share workspaces and commands.

import type { Failure } from "./errors.js";
import type { ExecutionRecord } from "./execution.js";
import type { JsonObject } from "./json.js";
import type { SessionRecord } from "./records.js";
import { msBetween } from "./time.js";

export interface WorkerHarness {
  id: string;
  activity: string;
  threadId: "session" | "engine";
}

/** One life of one worker process. */
export interface WorkerRecord {
  id: string;
  hostId: string;
  hostname: string;
  taskQueue: string;
  /** How many turns it runs at once. Null for a worker that did not report this. */
  slots: number | null;
  harnesses: WorkerHarness[];
  /** What `holdfast manifest` prints there. */
  manifest: JsonObject;
  startedAt: string;
  /** Since when it has reached the store without a gap. */
  inTouchSince: string;
  lastSeenAt: string;
  drainingSince: string | null;
  stoppedAt: string | null;
  /** Why it cannot work at present, such as a full disk. */
  error: Failure | null;
}

/** All that another host needs to carry on with a session. Each part names blobs of that session. */
export interface SavedState {
  snapshot: string;
  /** The workspace's git history, if it is a repository. */
  history: string | null;
  /** The files that the session keeps outside its workspace, by their paths in its directory. */
  files: Record<string, { digest: string; version: string }>;
}

export interface SavedWorkspace {
  sessionId: string;
  savedAt: string;
  detail: SavedState;
}

/** What a host must clear away once it is there to do so. */
export interface LeftoverRecord {
  id: string;
  hostId: string;
  sessionId: string;
  detail: {
    /** The execution whose commands may still be running, with the runs that may yet be started. */
    executionId: string | null;
    runs: { callId: string; runNumber: number }[];
    /** A managed workspace that is out of date. Never a user's own directory. */
    workspaceDir: string | null;
  };
}

type FleetWorker = Omit<WorkerRecord, "id" | "taskQueue" | "slots" | "manifest" | "startedAt">;

export interface Fleet {
  workers: readonly FleetWorker[];
  now: string;
  hostTimeoutMs: number;
}

export interface SessionWork {
  session: Pick<SessionRecord, "hostId" | "harness" | "workspace" | "workspaceDir">;
  execution: Pick<ExecutionRecord, "turnOpen" | "movedAt" | "background">;
  /** There is nothing to do but end the execution. */
  onlyToEnd: boolean;
}

/** `silent` may be a restart. `drained` has said that it will not be back, and `gone` has been silent too long. */
type HostState = "serving" | "draining" | "silent" | "drained" | "gone";

/** A worker reports many times within this. */
const isLive = (worker: FleetWorker, { now, hostTimeoutMs }: Omit<Fleet, "workers">): boolean =>
  worker.stoppedAt === null && msBetween(worker.lastSeenAt, now) <= hostTimeoutMs / 2;

const hasHarness = (worker: FleetWorker, harness: string): boolean => worker.harnesses.some(({ id }) => id === harness);

export function getHostState(hostId: string, fleet: Fleet): HostState {
  const isOld = (time: string): boolean => msBetween(time, fleet.now) > fleet.hostTimeoutMs;
  const own = fleet.workers.filter((worker) => worker.hostId === hostId);
  const live = own.filter((worker) => isLive(worker, fleet));
  if (live.length > 0) return live.some(({ drainingSince }) => drainingSince) ? "draining" : "serving";
  const [last] = own.sort((a, b) => msBetween(a.lastSeenAt, b.lastSeenAt));
  if (!last) return "gone";
  // When the database has been away, so has everyone. Silence counts only while another could have been heard.
  const wasAudible = last.stoppedAt || fleet.workers.some((it) => isLive(it, fleet) && isOld(it.inTouchSince));
  if (wasAudible && isOld(last.lastSeenAt)) return "gone";
  return last.drainingSince ? "drained" : "silent";
}

/** A user's own directory is not ours to copy. */
export const canMove = ({ workspace, workspaceDir }: SessionWork["session"]): boolean =>
  workspace.kind === "managed" || workspaceDir === null;

/**
 * The host that alone may do this work. Undefined where any may take the session. `NextStep` routes by this, and a
 * turn checks it again as it takes its lease.
 */
export function findRequiredHost({ session, execution, onlyToEnd }: SessionWork, fleet: Fleet): string | undefined {
  const { hostId, harness, workspaceDir } = session;
  if (hostId === null || (workspaceDir === null && !execution.turnOpen)) return undefined;
  if (!onlyToEnd && !canMove(session)) return hostId;
  const own = fleet.workers.filter((worker) => worker.hostId === hostId);
  // In a worker of the user's own, which does not report, only the turn shows signs of life.
  if (own.length === 0)
    return execution.turnOpen && msBetween(execution.movedAt, fleet.now) <= fleet.hostTimeoutMs ? hostId : undefined;

  const state = getHostState(hostId, fleet);
  if (state === "gone") return undefined;
  if (state === "silent") return hostId;
  const mayRunCommand = execution.turnOpen || execution.background.length > 0;
  if (state === "drained") return mayRunCommand ? hostId : undefined;
  if (onlyToEnd) return hostId;
  if (!own.some((worker) => isLive(worker, fleet) && hasHarness(worker, harness))) return undefined;
  return state === "serving" || mayRunCommand ? hostId : undefined;
}

/** The hosts that take new sessions of this harness. */
export function listAvailableHosts(harness: string, fleet: Fleet): string[] {
  const able = fleet.workers.filter((worker) => isLive(worker, fleet) && !worker.error && hasHarness(worker, harness));
  return [...new Set(able.map(({ hostId }) => hostId))].filter((hostId) => getHostState(hostId, fleet) === "serving");
}
