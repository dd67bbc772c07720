/**
 * A claim is the file `<call>.<run>.claim`. It appears whole, by a hard link, and only one link can win.
 * Line 1 says who took it. Line 2 is blank until the supervisor overwrites it with the exit, which so needs no new
 * space on a full disk. Workers of any later release read these files: add fields, and change none.
 */

import { randomUUID } from "node:crypto";
import {
  closeSync,
  existsSync,
  fsync,
  linkSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { systemErrorCode } from "../domain/errors.js";
import { isJsonObject } from "../domain/json.js";
import { tryOrUndefined } from "../os/files.js";
import type { ProcessId } from "../os/processes.js";

export const CLAIM_VERSION = 1;
export const EXIT_LINE_BYTES = 256;

/** One run of one call. */
export interface RunAddress {
  commandsDir: string;
  callId: string;
  runNumber: number;
}

export interface Exit {
  /** 128 plus the signal's number, where a signal ended it. */
  code: number;
  signal: string | null;
  timed_out: boolean;
  duration_ms: number;
  /** All that the command wrote. */
  output_bytes: number;
  /** The size of a whole spool. A shorter file has lost output. */
  spool_bytes: number;
}

export interface RunClaim {
  version: number;
  kind: "run";
  call_id: string;
  run_number: number;
  boot: string;
  supervisor: ProcessId;
  /** The command's shell, which leads its session. */
  leader: ProcessId;
  /** A random number that all of the command's processes inherit. */
  tag: string;
  exit?: Exit | undefined;
}

/** An `unreadable` claim lost its content in a power cut. It still bars the run. */
type Claim = RunClaim | { kind: "revoked" } | { kind: "unreadable" };

const runPathStem = (run: RunAddress): string =>
  join(run.commandsDir, `${encodeURIComponent(run.callId)}.${run.runNumber}`);

export const claimPath = (run: RunAddress): string => `${runPathStem(run)}.claim`;
export const spoolPath = (run: RunAddress): string => `${runPathStem(run)}.spool`;

/** Holds a second link to each claim of an execution, until its processes have been stopped. */
export const executionDirectory = (commandsDir: string, executionId: string): string =>
  join(commandsDir, `${encodeURIComponent(executionId)}.running`);

const marksDirectory = (commandsDir: string): string => join(commandsDir, "marks");

/** Makes the file at `draftPath` the run's claim. False if the run has one already. */
export function linkClaim(draftPath: string, run: RunAddress): boolean {
  try {
    linkSync(draftPath, claimPath(run));
    return true;
  } catch (error) {
    if (systemErrorCode(error) === "EEXIST") return false;
    throw error;
  }
}

/** Only a claim's name has to survive a power cut, so one sync of the directory is enough. */
export async function syncClaims(commandsDir: string): Promise<void> {
  const directory = openSync(commandsDir, "r");
  await promisify(fsync)(directory).finally(() => closeSync(directory));
}

/** Takes the run's claim unless someone has, and returns whichever claim stands. */
export async function revokeRun(run: RunAddress): Promise<Claim> {
  const standing = readClaim(claimPath(run));
  if (standing) return standing;
  mkdirSync(run.commandsDir, { recursive: true, mode: 0o700 });
  const draftPath = join(run.commandsDir, `${randomUUID()}.draft`);
  try {
    writeFileSync(draftPath, `${JSON.stringify({ version: CLAIM_VERSION, kind: "revoked" })}\n`, { mode: 0o600 });
    linkClaim(draftPath, run);
  } finally {
    rmSync(draftPath, { force: true });
  }
  await syncClaims(run.commandsDir);
  return readClaim(claimPath(run)) ?? { kind: "unreadable" };
}

export function readClaim(path: string): Claim | undefined {
  let content: string;
  try {
    content = readFileSync(path, "utf8");
  } catch (error) {
    if (systemErrorCode(error) === "ENOENT") return undefined;
    throw error;
  }
  const [claim, exit] = content.split("\n", 2).map((line): unknown => tryOrUndefined(() => JSON.parse(line)));
  if (isJsonObject(claim) && claim.kind === "revoked") return { kind: "revoked" };
  if (!isRunClaim(claim)) return { kind: "unreadable" };
  return { ...claim, exit: isExit(exit) ? exit : undefined };
}

/**
 * "No claim" proves that a run never began only in the directory where its claim would have been made. A random mark,
 * journalled before the run, tells that directory from one on another host or one made again after a deletion.
 * Two workers may each make a mark. Both are good.
 */
export function markClaimsDirectory(commandsDir: string): string {
  const marksDir = marksDirectory(commandsDir);
  mkdirSync(marksDir, { recursive: true, mode: 0o700 });
  const mark = readdirSync(marksDir)[0] ?? randomUUID();
  mkdirSync(join(marksDir, mark), { recursive: true });
  return mark;
}

export const hasClaimsMark = (commandsDir: string, mark: string): boolean =>
  existsSync(join(marksDirectory(commandsDir), mark));

const hasNumbers = (value: unknown, ...keys: string[]): boolean =>
  isJsonObject(value) && keys.every((key) => typeof value[key] === "number");

const isExit = (value: unknown): value is Exit =>
  hasNumbers(value, "code", "duration_ms", "output_bytes", "spool_bytes");

const isRunClaim = (value: unknown): value is RunClaim =>
  isJsonObject(value) &&
  value.kind === "run" &&
  typeof value.call_id === "string" &&
  typeof value.run_number === "number" &&
  typeof value.boot === "string" &&
  typeof value.tag === "string" &&
  hasNumbers(value.supervisor, "pid", "start") &&
  hasNumbers(value.leader, "pid", "start");
