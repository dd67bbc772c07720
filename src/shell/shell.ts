import { existsSync, rmSync } from "node:fs";
import { readdir, rmdir } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { commandsDirectory } from "../config/home.js";
import { type Failure, HoldfastError } from "../domain/errors.js";
import { ignoreMissing } from "../os/files.js";
import { processTable } from "../os/processes.js";
import {
  claimPath,
  type Exit,
  executionDirectory,
  findStopper,
  markStopped,
  NETWORK_CALL_PREFIX,
  type RunAddress,
  type RunClaim,
  readClaim,
  revokeRun,
  type Stopper,
  spoolPath,
} from "./claim.js";
import { hasProcesses, killTrees } from "./process-tree.js";
import type { Launch } from "./protocol.js";
import { connectSupervisor, type SupervisorOptions } from "./supervisor-connection.js";

const POLL_MS = 100;
const POLLS_PER_LIFE_CHECK = 5;

export type CommandOutcome =
  | { kind: "exited"; exit: Exit; stoppedBy?: Stopper }
  | { kind: "not_started" }
  | { kind: "unknown"; explanation: string };

export interface FollowOptions {
  /** Lets go of the command, and leaves it running. */
  signal: AbortSignal;
  /** Called whenever the spool may have grown, and once more after the exit. */
  onProgress(): void;
  /** Asked between looks. Once true, the command's processes are ended, and its exit is still waited for. */
  isInterrupted?: (() => boolean) | undefined;
}

export type Shell = ReturnType<typeof createShell>;

/** Runs commands that outlive the worker. One serves all of a worker's turns. */
export function createShell(options: SupervisorOptions) {
  const { home, log } = options;
  let connection: ReturnType<typeof connectSupervisor> | undefined;

  const connect = () => {
    if (process.platform === "win32") {
      const message = "Holdfast runs commands on Linux and macOS only; on Windows, install and run it inside WSL 2.";
      throw new HoldfastError("unsupported_platform", message);
    }
    if (!connection?.isOpen()) connection = connectSupervisor(options);
    return connection;
  };

  return {
    /** Starts the supervisor ahead of the first command. */
    warm: (): void => void connect(),
    attach,

    /** Starts the run unless it is claimed already, and leaves it to itself. */
    start: (run: RunAddress, launch: Launch) => connect().start(run, launch, () => {}),

    /** Starts the run unless it is claimed already, and waits for its outcome. */
    async run(run: RunAddress, launch: Launch, following: FollowOptions): Promise<CommandOutcome> {
      following.signal.throwIfAborted();
      const ended = new AbortController();
      const starting = connect().start(run, launch, () => ended.abort());
      const failure = await unlessAborted(starting, following.signal);
      const outcome = await attach(run, following, ended.signal);
      if (outcome.kind === "not_started" && failure) throw notStarted(launch, failure);
      return outcome;
    },

    /** Starts the run unless it is claimed already, and waits only for that. False if it never began, and never can. */
    async runInBackground(run: RunAddress, launch: Launch, signal: AbortSignal): Promise<boolean> {
      signal.throwIfAborted();
      const failure = await unlessAborted(
        connect().start(run, launch, () => {}),
        signal,
      );
      if (await hasBegun(run)) return true;
      if (failure) throw notStarted(launch, failure);
      return false;
    },
    hasBegun,
    findOutcome,
    stop,

    /** Takes the run's claim, so that it can never start. True if it never ran. */
    async revoke(sessionId: string, callId: string, runNumber: number): Promise<boolean> {
      const claim = await revokeRun({ commandsDir: commandsDirectory(home, sessionId), callId, runNumber });
      return claim.kind === "revoked";
    },

    /** Ends every process that the execution's commands left, and drops their spools. Revoke its open runs first. */
    async stopExecution(sessionId: string, executionId: string): Promise<void> {
      const commandsDir = commandsDirectory(home, sessionId);
      const directory = executionDirectory(commandsDir, executionId);
      const { records, commands, networks } = await listRuns(directory);
      // The network goes last, since its end would kill commands with no time to clean up.
      const survivors = [...(await killTrees(commands)), ...(await killTrees(networks, 0))];
      if (survivors.length > 0) return log.warn({ executionId, pids: survivors }, "commands.not_stopped");
      for (const { path, claim } of records) {
        rmSync(spoolPath({ commandsDir, callId: claim.call_id, runNumber: claim.run_number }), { force: true });
        rmSync(path, { force: true });
      }
      // Not empty if a supervisor is writing a record just now, which a later stop will need.
      await rmdir(directory).catch(() => {});
    },

    /** Whether a command that has ended left something running, such as a server. */
    async hasBackgroundProcesses(sessionId: string, executionId: string): Promise<boolean> {
      const { commands } = await listRuns(executionDirectory(commandsDirectory(home, sessionId), executionId));
      return hasProcesses(commands.filter(({ exit }) => exit));
    },

    /** Ends the execution's network if no process of its commands is left. The next command starts another. */
    async stopIdleNetwork(sessionId: string, executionId: string): Promise<void> {
      const { commands, networks } = await listRuns(
        executionDirectory(commandsDirectory(home, sessionId), executionId),
      );
      if (networks.length > 0 && !(await hasProcesses(commands))) await killTrees(networks, 0);
    },

    /** Lets go of the supervisor. Commands keep running. */
    close: async () => connection?.close(),
  };
}

const notStarted = ({ cwd }: Launch, { code, message }: Failure): HoldfastError =>
  existsSync(cwd)
    ? new HoldfastError(code, `The command was not started: ${message}`)
    : new HoldfastError("workspace_missing", `The workspace ${cwd} is gone; restore it and try again.`);

/** A run that has not begun by now never will. */
const hasBegun = async (run: RunAddress): Promise<boolean> => (await revokeRun(run)).kind !== "revoked";

/** Ends the processes of one run that has not exited. Its supervisor records the exit. */
async function stop(run: RunAddress, by: Stopper): Promise<void> {
  const claim = readClaim(claimPath(run));
  if (claim?.kind !== "run" || claim.exit) return;
  markStopped(run, by);
  await killTrees([claim]);
}

const UNSAVED_CLAIM: CommandOutcome = {
  kind: "unknown",
  explanation: "The host stopped before the command's record had reached the disk.",
};

/** One look at a run that has begun. Undefined while it goes on. */
async function findOutcome(run: RunAddress): Promise<CommandOutcome | undefined> {
  const claim = readClaim(claimPath(run));
  if (claim?.kind === "unreadable") return UNSAVED_CLAIM;
  if (claim?.kind !== "run") return { kind: "not_started" };
  return readOutcome(run, claim, !claim.exit && (await isSupervisorAlive(claim)));
}

/** Call it after the life check, never before: a supervisor may record the exit and leave in between. */
async function readOutcome(
  run: RunAddress,
  claim: RunClaim,
  isSupervised: boolean,
): Promise<CommandOutcome | undefined> {
  const current = readClaim(claimPath(run));
  if (current?.kind === "run" && current.exit)
    return { kind: "exited", exit: current.exit, stoppedBy: findStopper(run) };
  if (isSupervised && current?.kind === "run") return undefined;
  const survivors = await killTrees([claim]);
  const cause = current ? "supervisor or host stopped" : "records were deleted";
  const remark = survivors.length > 0 ? ` These processes could not be ended: ${survivors.join(", ")}.` : "";
  return { kind: "unknown", explanation: `The command's ${cause} before its exit was recorded.${remark}` };
}

async function listRuns(executionDir: string) {
  const records = ((await readdir(executionDir).catch(ignoreMissing)) ?? []).flatMap((name) => {
    const claim = readClaim(join(executionDir, name));
    return claim?.kind === "run" ? [{ path: join(executionDir, name), claim }] : [];
  });
  const claims = records.map(({ claim }) => claim);
  const isNetwork = ({ call_id }: RunClaim): boolean => call_id.startsWith(NETWORK_CALL_PREFIX);
  return { records, commands: claims.filter((claim) => !isNetwork(claim)), networks: claims.filter(isNetwork) };
}

/**
 * Waits for the outcome of a run that has begun. One that has not never will. It goes by the run's files alone, so
 * any worker on the host can. `hint` cuts one pause short.
 */
async function attach(run: RunAddress, following: FollowOptions, hint?: AbortSignal): Promise<CommandOutcome> {
  const claim = await revokeRun(run);
  if (claim.kind === "revoked") return { kind: "not_started" };
  if (claim.kind === "unreadable") return UNSAVED_CLAIM;

  let isSupervised = true;
  for (let poll = 1; ; poll++) {
    following.signal.throwIfAborted();
    const wasHinted = hint?.aborted;
    const outcome = await readOutcome(run, claim, isSupervised);
    following.onProgress();
    if (outcome) return outcome;
    if (following.isInterrupted?.()) await stop(run, "user");
    await sleep(POLL_MS, undefined, wasHinted ? {} : { signal: hint }).catch(() => {});
    if (poll % POLLS_PER_LIFE_CHECK === 0) isSupervised = await isSupervisorAlive(claim);
  }
}

async function isSupervisorAlive({ boot, supervisor: { pid, start } }: RunClaim): Promise<boolean> {
  return boot === (await processTable.boot()) && (await processTable.find(pid))?.start === start;
}

function unlessAborted<Value>(promise: Promise<Value>, signal: AbortSignal): Promise<Value> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    signal.addEventListener("abort", abort, { once: true });
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}
