import { existsSync, rmSync } from "node:fs";
import { readdir, rmdir } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { commandsDirectory } from "../config/home.js";
import { HoldfastError, systemErrorCode } from "../domain/errors.js";
import { processTable } from "../os/processes.js";
import {
  claimPath,
  type Exit,
  executionDirectory,
  type RunAddress,
  type RunClaim,
  readClaim,
  revokeRun,
  spoolPath,
} from "./claim.js";
import { killTrees } from "./process-tree.js";
import type { Launch } from "./protocol.js";
import { connectSupervisor, type SupervisorConnection, type SupervisorOptions } from "./supervisor-connection.js";

const POLL_MS = 100;
const POLLS_PER_LIFE_CHECK = 5;

export type CommandOutcome =
  { kind: "exited"; exit: Exit } | { kind: "not_started" } | { kind: "unknown"; explanation: string };

export interface FollowOptions {
  /** Lets go of the command, and leaves it running. */
  signal: AbortSignal;
  /** Called whenever the spool may have grown, and once more after the exit. */
  onProgress(): void;
}

/** Runs commands that outlive the worker. One serves all of a worker's turns. */
export interface Shell {
  /** Starts the supervisor ahead of the first command. */
  warm(): void;
  /** Starts the run unless it is claimed already, and waits for its outcome. */
  run(run: RunAddress, launch: Launch, following: FollowOptions): Promise<CommandOutcome>;
  /** Waits for the outcome of a run that has begun. One that has not never will. */
  attach(run: RunAddress, following: FollowOptions): Promise<CommandOutcome>;
  /** Takes the run's claim, so that it can never start. True if it never ran. */
  revoke(sessionId: string, callId: string, runNumber: number): Promise<boolean>;
  /** Ends every process that the execution's commands left, and drops their spools. Revoke its open runs first. */
  stopExecution(sessionId: string, executionId: string): Promise<void>;
  /** Lets go of the supervisor. Commands keep running. */
  close(): Promise<void>;
}

export function createShell(options: SupervisorOptions): Shell {
  const { home, log } = options;
  let connection: SupervisorConnection | undefined;

  const connect = (): SupervisorConnection => {
    if (process.platform === "win32") {
      const message = "Holdfast runs commands on Linux and macOS only; on Windows, install and run it inside WSL 2.";
      throw new HoldfastError("unsupported_platform", message);
    }
    if (!connection?.isOpen()) connection = connectSupervisor(options);
    return connection;
  };

  return {
    warm: () => void connect(),
    attach,

    async run(run, launch, following) {
      following.signal.throwIfAborted();
      const ended = new AbortController();
      const starting = connect().start(run, launch, () => ended.abort());
      const failure = await unlessAborted(starting, following.signal);
      const outcome = await attach(run, following, ended.signal);
      if (outcome.kind !== "not_started" || !failure) return outcome;
      if (!existsSync(launch.cwd)) {
        throw new HoldfastError("workspace_missing", `The workspace ${launch.cwd} is gone; restore it and try again.`);
      }
      throw new HoldfastError(failure.code, `The command was not started: ${failure.message}`);
    },

    async revoke(sessionId, callId, runNumber) {
      return (
        (await revokeRun({ commandsDir: commandsDirectory(home, sessionId), callId, runNumber })).kind === "revoked"
      );
    },

    async stopExecution(sessionId, executionId) {
      const commandsDir = commandsDirectory(home, sessionId);
      const directory = executionDirectory(commandsDir, executionId);
      const names = await readdir(directory).catch((error: unknown) => {
        if (systemErrorCode(error) !== "ENOENT") throw error;
      });
      if (!names) return;
      const records = names.flatMap((name) => {
        const claim = readClaim(join(directory, name));
        return claim?.kind === "run" ? [{ path: join(directory, name), claim }] : [];
      });
      const survivors = await killTrees(records.map(({ claim }) => claim));
      if (survivors.length > 0) return log.warn({ executionId, pids: survivors }, "commands.not_stopped");
      for (const { path, claim } of records) {
        rmSync(spoolPath({ commandsDir, callId: claim.call_id, runNumber: claim.run_number }), { force: true });
        rmSync(path, { force: true });
      }
      // Not empty if a supervisor is writing a record just now, which a later stop will need.
      await rmdir(directory).catch(() => {});
    },

    async close() {
      connection?.close();
    },
  };
}

async function attach(run: RunAddress, following: FollowOptions, hint?: AbortSignal): Promise<CommandOutcome> {
  const claim = await revokeRun(run);
  if (claim.kind === "revoked") return { kind: "not_started" };
  if (claim.kind === "run") return follow(run, claim, following, hint);
  return { kind: "unknown", explanation: "The host stopped before the command's record had reached the disk." };
}

/** Waits for a claimed run through its files alone, so any worker on the host can. `hint` cuts one pause short. */
async function follow(
  run: RunAddress,
  claim: RunClaim,
  { signal, onProgress }: FollowOptions,
  hint?: AbortSignal,
): Promise<CommandOutcome> {
  let isSupervised = true;
  for (let poll = 1; ; poll++) {
    signal.throwIfAborted();
    const wasHinted = hint?.aborted;
    // Read after the life check, never before: a supervisor may record the exit and leave in between.
    const current = readClaim(claimPath(run));
    onProgress();
    if (current?.kind === "run" && current.exit) return { kind: "exited", exit: current.exit };

    if (!isSupervised || current?.kind !== "run") {
      const survivors = await killTrees([claim]);
      const cause = current ? "supervisor or host stopped" : "records were deleted";
      const remark = survivors.length > 0 ? ` These processes could not be ended: ${survivors.join(", ")}.` : "";
      return { kind: "unknown", explanation: `The command's ${cause} before its exit was recorded.${remark}` };
    }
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
