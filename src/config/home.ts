import { join } from "node:path";

/** Everything that a host keeps for one session, apart from its workspace. */
export const sessionDirectory = (home: string, sessionId: string): string => join(home, "sessions", sessionId);

/** The engine's own state, such as its checkpoint file. */
export const engineDirectory = (home: string, sessionId: string): string =>
  join(sessionDirectory(home, sessionId), "engine");

/** Claims and spools of the session's commands. */
export const commandsDirectory = (home: string, sessionId: string): string =>
  join(sessionDirectory(home, sessionId), "commands");

/** Files that the agent may read but that are not part of its workspace: attachments, summarised history. */
export const filesDirectory = (home: string, sessionId: string): string =>
  join(sessionDirectory(home, sessionId), "files");

/** The path under which file tools show `filesDirectory`. */
export const FILES_MOUNT = "/.holdfast";

export const managedWorkspacePath = (workspaceRootDir: string, sessionId: string): string =>
  join(workspaceRootDir, "sessions", sessionId);
