/**
 * What workers and an execution's network process tell each other. It is all in files, which no sandbox shows, so
 * either side can die and be replaced.
 */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { sessionDirectory } from "../../config/home.js";
import type { HostRule } from "../../domain/hosts.js";
import { replaceFile, tryOrUndefined } from "../../os/files.js";
import type { ProcessIdentity } from "../../os/processes.js";

/** The programs with which Linux gives commands namespaces in common. */
export interface NamespacePrograms {
  bwrap: string;
  nsenter: string;
  bash: string;
}

/** Written by the worker, which then sends `RELOAD_SIGNAL`. */
export interface NetworkRequest {
  digest: string;
  /** None where commands have the host's whole network, and so no proxy. */
  rules?: HostRule[] | undefined;
  /** None on macOS. */
  programs?: NamespacePrograms | undefined;
}

export const RELOAD_SIGNAL = "SIGUSR2";

/** Written by the network process. */
export interface NetworkState {
  /** The process that holds the namespaces. */
  init?: ProcessIdentity | undefined;
  proxyPort?: number | undefined;
  /** Who serves which request. Missing while it starts. */
  serving?: { process: ProcessIdentity | undefined; digest: string } | undefined;
}

/** How a sandbox joins its execution's network. With no `dir`, there is none to join. */
export interface Connection extends Pick<NetworkState, "init" | "proxyPort"> {
  dir?: string;
  /** Shown read-only. */
  settingsDir?: string;
  /** For the user's files that hold a registry's token. */
  standIns?: { path: string; source: string }[];
}

/** `private`: a wildcard or a built-in name led to a private address. */
export type ConnectionVerdict = "allowed" | "unlisted" | "private";

/** All connections to one place with one verdict. */
export interface ConnectionCount {
  /** Null for the places beyond `LIMITS.sandbox.auditedHosts`. */
  target: { host: string; port: number } | null;
  verdict: ConnectionVerdict;
  count: number;
  /** Tells this count from an earlier one that stayed on another host, or out of a backup. */
  firstAt: number;
  lastAt: number;
}

function jsonFile<Value>(path: string) {
  return {
    read: () => tryOrUndefined(() => JSON.parse(readFileSync(path, "utf8")) as Value),
    write: (value: Value): void => replaceFile(path, JSON.stringify(value)),
  };
}

export const networkDirectory = (home: string, sessionId: string, executionId: string): string =>
  join(sessionDirectory(home, sessionId), "network", encodeURIComponent(executionId));

export const networkFiles = (dir: string) => ({
  request: jsonFile<NetworkRequest>(join(dir, "request.json")),
  state: jsonFile<NetworkState>(join(dir, "state.json")),
  connections: jsonFile<ConnectionCount[]>(join(dir, "connections.json")),
});
