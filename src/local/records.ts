// The files in a home that say which processes serve it.

import { existsSync, mkdirSync, readdirSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { errorMessage, type Failure, HoldfastError } from "../domain/errors.js";
import { replaceFile, tryOrUndefined } from "../os/files.js";
import { identifyProcess, isRunning, type ProcessIdentity } from "../os/processes.js";

export const SERVICE_NAMES = ["temporal", "server", "worker"] as const;
export type ServiceName = (typeof SERVICE_NAMES)[number];

export interface ServiceRecord {
  process?: ProcessIdentity;
  ready: boolean;
  /** Why its latest start failed. */
  failure?: Failure;
}

/** The background stack of a home. Only its keeper writes this. */
export interface StackRecord {
  keeper: ProcessIdentity;
  install: { version: string; build: string; path: string };
  /** Digests of the variables that decide which data the stack works on. */
  settings: Record<string, string>;
  /** Whether every service has been ready once. */
  started: boolean;
  /** Set while the stack runs a Temporal server of its own. */
  temporalAddress?: string;
  /** Where its control plane listens while that service is ready. */
  url?: string;
  /** The services. Other releases read this file, so the key keeps its name. */
  pieces: Partial<Record<ServiceName, ServiceRecord>>;
}

/** A control plane that was started by hand. Written only once the port is bound. */
interface ServerRecord {
  url: string;
  process: ProcessIdentity;
}

interface Records {
  stack: StackRecord;
  [name: `server-${string}`]: ServerRecord;
}

export const localDirectory = (home: string): string => join(home, "local");
export const logPath = (home: string, name: ServiceName | "keeper"): string => join(home, "logs", `${name}.log`);

const recordPath = (home: string, name: keyof Records): string => join(localDirectory(home), `${name}.json`);

export function prepareHome(home: string): void {
  try {
    for (const path of [localDirectory(home), dirname(logPath(home, "keeper"))]) {
      mkdirSync(path, { recursive: true, mode: 0o700 });
    }
  } catch (cause) {
    const message = `The home ${home} cannot be written (${errorMessage(cause)}); set HOLDFAST_HOME to a directory of yours.`;
    throw new HoldfastError("invalid_config", message, { cause });
  }
}

/** A record that is missing, cut short, or came along in a copy of another home names no process of ours. */
export function readRecord<Name extends keyof Records>(home: string, name: Name): Records[Name] | undefined {
  return tryOrUndefined(() => {
    const record = JSON.parse(readFileSync(recordPath(home, name), "utf8"));
    return record.home === realpathSync(home) ? record : undefined;
  });
}

export function writeRecord<Name extends keyof Records>(home: string, name: Name, record: Records[Name]): void {
  mkdirSync(localDirectory(home), { recursive: true, mode: 0o700 });
  replaceFile(recordPath(home, name), `${JSON.stringify({ ...record, home: realpathSync(home) }, null, 2)}\n`);
}

export function removeRecord(home: string, name: keyof Records): void {
  rmSync(recordPath(home, name), { force: true });
}

export function findRunningStack(home: string): StackRecord | undefined {
  const stack = readRecord(home, "stack");
  return isRunning(stack?.keeper) ? stack : undefined;
}

export const isServiceUp = (service: ServiceRecord | undefined): boolean =>
  service?.ready === true && isRunning(service.process);

export function findRunningServers(home: string): ServerRecord[] {
  const files = existsSync(localDirectory(home)) ? readdirSync(localDirectory(home)).sort() : [];
  return files.flatMap((file) => {
    const port = /^server-(\d+)\.json$/.exec(file)?.[1];
    const server = port ? readRecord(home, `server-${port}`) : undefined;
    return server && isRunning(server.process) ? [server] : [];
  });
}

export function ownIdentity(): ProcessIdentity {
  const identity = identifyProcess(process.pid);
  if (identity) return identity;
  throw new HoldfastError(
    "unsupported_platform",
    "Holdfast needs /proc or ps to tell its processes apart; run it on Linux, on macOS or in WSL.",
  );
}
