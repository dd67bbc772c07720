import { join } from "node:path";

/** Everything that a host keeps for one session, apart from its workspace. */
export const sessionDirOf = (home: string, sessionId: string): string => join(home, "sessions", sessionId);

/** The engine's own state, such as its checkpoint file. */
export const engineDirOf = (home: string, sessionId: string): string => join(sessionDirOf(home, sessionId), "engine");

/** Claims and spools of the session's commands. */
export const commandsDirOf = (home: string, sessionId: string): string =>
  join(sessionDirOf(home, sessionId), "commands");

/** Files that the agent may read but that are not part of its workspace: attachments, summarised history. */
export const filesDirOf = (home: string, sessionId: string): string => join(sessionDirOf(home, sessionId), "files");

/** The path under which file tools show `filesDirOf`. */
export const FILES_MOUNT = "/.holdfast";

export const managedWorkspaceOf = (workspaceRootDir: string, sessionId: string): string =>
  join(workspaceRootDir, "sessions", sessionId);
