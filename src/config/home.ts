// Where the home, its contents and its control plane are. Every command reads this, so it imports no package.
import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { Environment } from "../domain/environment.js";
import { HoldfastError } from "../domain/errors.js";
import { randomId } from "../domain/ids.js";
import { readOrCreateValue } from "../os/files.js";

const DEFAULT_URL = "http://127.0.0.1:7234";

export function resolveHome(environment: Environment): string {
  return resolve(environment.HOLDFAST_HOME || join(homedir(), ".holdfast"));
}

export function controlPlaneUrl(environment: Environment): URL {
  const text = environment.HOLDFAST_URL || DEFAULT_URL;
  if (!/^https?:\/\//i.test(text) || !URL.canParse(text)) {
    throw new HoldfastError("invalid_config", `HOLDFAST_URL is "${text}"; set it to an address like ${DEFAULT_URL}.`);
  }
  return new URL(text);
}

/** `HOLDFAST_TOKEN`, or else the home's own token, which is made on first use. */
export function loadOwnerToken(environment: Environment): string {
  const path = join(resolveHome(environment), "token");
  return environment.HOLDFAST_TOKEN || readOrCreateValue(path, () => `hf_${randomBytes(32).toString("base64url")}`);
}

const hostIdPath = (home: string): string => join(home, "host-id");

/** Workers that share a home share its claims and workspaces, so the home is what makes a host. */
export const loadHostId = (home: string): string => readOrCreateValue(hostIdPath(home), () => randomId("hst"));

/** Undefined for a home in which no worker has run. */
export const findHostId = (home: string): string | undefined =>
  existsSync(hostIdPath(home)) ? loadHostId(home) : undefined;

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
