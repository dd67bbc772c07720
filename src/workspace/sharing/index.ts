import { sessionDirectory as sessionDirOf } from "../../config/home.js";
import type { SavedState } from "../../domain/fleet.js";
import { restoreWorkspace } from "../restore.js";
import { copyHistoryBlobs, restoreHistory, shareHistory } from "./history.js";
import type { SharingPlace } from "./packs.js";
import { copyFileBlobs, restoreFiles, shareFiles } from "./session-files.js";
import { fetchSnapshots, shareSnapshot } from "./snapshots.js";

export { fetchSnapshots, type SharingPlace, shareSnapshot };

interface Saving {
  home: string;
  workspaceDir: string;
  snapshot: string;
  last: SavedState | undefined;
  /** A user's own directory never moves, so its repository stays where it is. */
  withHistory: boolean;
  /** An engine's files are whole only while it is not running. */
  withEngine: boolean;
}

/** Shares all that the session would need on another host. It counts once the store has what this returns. */
export async function shareState(place: SharingPlace, saving: Saving): Promise<SavedState> {
  const { home, workspaceDir, snapshot, last } = saving;
  await shareSnapshot(place, snapshot, last?.snapshot);
  const history = saving.withHistory ? await shareHistory(place, workspaceDir, last?.history ?? null) : null;
  const sessionDir = sessionDirOf(home, place.sessionId);
  let files = last?.files ?? {};
  for (const folder of saving.withEngine ? ["files", "engine"] : ["files"])
    files = await shareFiles(place, { sessionDir, folder, last: files });
  return { snapshot, history, files };
}

/** Makes the workspace and the session's files on this host. Neither may be there yet. */
export async function restoreState(
  place: SharingPlace,
  { home, dir, state, written }: { home: string; dir: string; state: SavedState; written: string[] },
): Promise<void> {
  const { snapshot, history, files } = state;
  await fetchSnapshots(place);
  await restoreFiles(place, sessionDirOf(home, place.sessionId), files);
  await restoreWorkspace(place.objects, {
    dir,
    snapshot,
    written,
    addHistory: async (partial) => void (history && (await restoreHistory(place, history, partial))),
  });
}

/** Gives another session blobs of its own, so that either can be deleted. The engine's files stay behind. */
export async function copyState(place: SharingPlace, state: SavedState, sessionId: string): Promise<SavedState> {
  const files = Object.fromEntries(Object.entries(state.files).filter(([name]) => name.startsWith("files/")));
  await shareSnapshot({ ...place, sessionId }, state.snapshot, undefined);
  if (state.history) await copyHistoryBlobs(place, state.history, sessionId);
  await copyFileBlobs(place, files, sessionId);
  return { ...state, files };
}
