/**
 * A claim is the file `<call>.<run>.claim`. It appears whole, by a hard link, and only one link can win.
 * Line 1 says who took it. Line 2 is blank until the supervisor overwrites it with the exit, which so needs no new
 * space on a full disk. Workers of any later release read these files: add fields, and change none.
 */

import { randomUUID } from "node:crypto";
import {
  closeSync,
  existsSync,
  fstatSync,
  fsync,
  linkSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { systemErrorCode } from "../domain/errors.js";
import { isJsonObject, tryParseJson } from "../domain/json.js";
import { tryOrUndefined } from "../os/files.js";
import type { ProcessId } from "../os/processes.js";

const CLAIM_VERSION = 1;
const EXIT_LINE_BYTES = 256;
const RECORD_RETRY_MS = 1000;

/** An execution's network process is claimed like a command, under this and the execution's id. */
export const NETWORK_CALL_PREFIX = "network-";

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

/** A claim in the hands of the supervisor that took it. */
export interface HeldClaim {
  claim: RunClaim;
  fd: number;
  exitOffset: number;
}

type Claimant = Pick<RunClaim, "boot" | "supervisor" | "leader" | "tag">;

/** An `unreadable` claim lost its content in a power cut. It still bars the run. */
type Claim = RunClaim | { kind: "revoked" } | { kind: "unreadable" };

const runPathStem = (run: RunAddress): string =>
  join(run.commandsDir, `${encodeURIComponent(run.callId)}.${run.runNumber}`);

export const claimPath = (run: RunAddress): string => `${runPathStem(run)}.claim`;
export const spoolPath = (run: RunAddress): string => `${runPathStem(run)}.spool`;

const STOPPERS = ["user", "agent"] as const;
export type Stopper = (typeof STOPPERS)[number];

const stopMarkPath = (run: RunAddress, by: Stopper): string => `${runPathStem(run)}.stopped-by-${by}`;

/** An exit code cannot tell this: a program may exit with 0 on SIGTERM. A full disk must not prevent the stop. */
export const markStopped = (run: RunAddress, by: Stopper): void =>
  tryOrUndefined(() => writeFileSync(stopMarkPath(run, by), ""));

export const findStopper = (run: RunAddress): Stopper | undefined =>
  STOPPERS.find((by) => existsSync(stopMarkPath(run, by)));

/** Holds a second link to each claim of an execution, until its processes have been stopped. */
export const executionDirectory = (commandsDir: string, executionId: string): string =>
  join(commandsDir, `${encodeURIComponent(executionId)}.running`);

const marksDirectory = (commandsDir: string): string => join(commandsDir, "marks");

/** Makes the file at `draftPath` the run's claim. False if the run has one already. */
function linkClaim(draftPath: string, run: RunAddress): boolean {
  try {
    linkSync(draftPath, claimPath(run));
    return true;
  } catch (error) {
    if (systemErrorCode(error) === "EEXIST") return false;
    throw error;
  }
}

/** Claims a run in order to start it. Undefined if it is claimed already. */
export function takeClaim(run: RunAddress, executionId: string, claimant: Claimant): HeldClaim | undefined {
  const { commandsDir, callId, runNumber } = run;
  const claim: RunClaim = { version: CLAIM_VERSION, kind: "run", call_id: callId, run_number: runNumber, ...claimant };
  const firstLine = `${JSON.stringify(claim)}\n`;

  const executionDir = executionDirectory(commandsDir, executionId);
  // Never recursive: a session that was deleted, claims and all, must not come back to life.
  tryOrUndefined(() => mkdirSync(executionDir, { mode: 0o700 }), ["EEXIST"]);
  const path = join(executionDir, claim.tag);
  const fd = openSync(path, "wx", 0o600);
  let isOurs = false;
  try {
    writeFileSync(fd, `${firstLine}${" ".repeat(EXIT_LINE_BYTES)}\n`);
    isOurs = linkClaim(path, run);
  } finally {
    if (!isOurs) {
      closeSync(fd);
      rmSync(path, { force: true });
    }
  }
  return isOurs ? { claim, fd, exitOffset: Buffer.byteLength(firstLine) } : undefined;
}

/** A copy-on-write file system can refuse even an overwrite when it is full. The outcome is worth waiting for. */
export async function recordExit({ fd, exitOffset }: HeldClaim, exit: Exit): Promise<void> {
  const write = (): number => writeSync(fd, JSON.stringify(exit), exitOffset);
  while (fstatSync(fd).nlink > 0 && tryOrUndefined(write) === undefined) await sleep(RECORD_RETRY_MS);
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
  const content = tryOrUndefined(() => readFileSync(path, "utf8"), ["ENOENT"]);
  if (content === undefined) return undefined;
  const [claim, exit] = content.split("\n", 2).map(tryParseJson);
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
