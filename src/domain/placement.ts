// Which host may work on a session. `NextStep` routes by this, and a turn checks it again as it takes its lease.
import type { WorkerRecord } from "./fleet.js";
import type { ExecutionRecord, SessionRecord } from "./records.js";
import { msBetween } from "./time.js";

type Member = Omit<WorkerRecord, "id" | "taskQueue" | "manifest" | "startedAt">;

export interface Fleet {
  workers: readonly Member[];
  now: string;
  hostTimeoutMs: number;
}

export interface Work {
  session: Pick<SessionRecord, "hostId" | "harness" | "workspace" | "workspaceDir">;
  execution: Pick<ExecutionRecord, "turnOpen" | "movedAt">;
  /** There is nothing to do but end the execution. */
  onlyToEnd: boolean;
}

/** `silent` may be a restart. `drained` has said that it will not be back, and `gone` has been silent too long. */
type HostState = "serving" | "draining" | "silent" | "drained" | "gone";

/** A worker reports many times within this. */
const isLive = (worker: Member, { now, hostTimeoutMs }: Omit<Fleet, "workers">): boolean =>
  worker.stoppedAt === null && msBetween(worker.lastSeenAt, now) <= hostTimeoutMs / 2;

const hasHarness = (worker: Member, harness: string): boolean => worker.harnesses.some(({ id }) => id === harness);

export function hostStateOf(hostId: string, fleet: Fleet): HostState {
  const isOld = (time: string): boolean => msBetween(time, fleet.now) > fleet.hostTimeoutMs;
  const own = fleet.workers.filter((worker) => worker.hostId === hostId);
  const live = own.filter((worker) => isLive(worker, fleet));
  if (live.length > 0) return live.some(({ drainingSince }) => drainingSince) ? "draining" : "serving";
  const [last] = own.sort((a, b) => msBetween(a.lastSeenAt, b.lastSeenAt));
  if (!last) return "gone";
  // When the database has been away, so has everyone. Silence counts only while another could have been heard.
  const witnessed = last.stoppedAt || fleet.workers.some((it) => isLive(it, fleet) && isOld(it.inTouchSince));
  if (witnessed && isOld(last.lastSeenAt)) return "gone";
  return last.drainingSince ? "drained" : "silent";
}

/** A user's own directory is not ours to copy. */
export const canMove = ({ workspace, workspaceDir }: Work["session"]): boolean =>
  workspace.kind === "managed" || workspaceDir === null;

/** The host that alone may do this work. Undefined where any may take the session. */
export function keeperOf({ session, execution, onlyToEnd }: Work, fleet: Fleet): string | undefined {
  const { hostId, harness, workspaceDir } = session;
  if (hostId === null || (workspaceDir === null && !execution.turnOpen)) return undefined;
  if (!onlyToEnd && !canMove(session)) return hostId;
  const own = fleet.workers.filter((worker) => worker.hostId === hostId);
  // In a worker of the user's own, which does not report, only the turn shows signs of life.
  if (own.length === 0)
    return execution.turnOpen && msBetween(execution.movedAt, fleet.now) <= fleet.hostTimeoutMs ? hostId : undefined;

  const state = hostStateOf(hostId, fleet);
  if (state === "gone") return undefined;
  if (state === "silent") return hostId;
  // An open turn may have a command running there.
  if (state === "drained") return execution.turnOpen ? hostId : undefined;
  if (onlyToEnd) return hostId;
  if (!own.some((worker) => isLive(worker, fleet) && hasHarness(worker, harness))) return undefined;
  return state === "serving" || execution.turnOpen ? hostId : undefined;
}

/** The hosts that take new sessions of this harness. */
export function takersOf(harness: string, fleet: Fleet): string[] {
  const able = fleet.workers.filter((worker) => isLive(worker, fleet) && hasHarness(worker, harness));
  return [...new Set(able.map(({ hostId }) => hostId))].filter((hostId) => hostStateOf(hostId, fleet) === "serving");
}
