// What the store holds about workers and hosts. A host is a home: its workers share workspaces and commands.
import type { JsonObject } from "./json.js";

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
  harnesses: WorkerHarness[];
  /** What `holdfast manifest` prints there. */
  manifest: JsonObject;
  startedAt: string;
  /** Since when it has reached the store without a gap. */
  inTouchSince: string;
  lastSeenAt: string;
  drainingSince: string | null;
  stoppedAt: string | null;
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
