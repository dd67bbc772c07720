import { type ChildProcess, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import type { Environment } from "../../domain/environment.js";
import { type Failure, HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { endProcess, identifyProcess, type ProcessIdentity } from "../../os/processes.js";
import { logFileOf, type PieceName } from "../records.js";
import { STOP_GRACE_MS } from "../stop.js";
import { createLog } from "./log-file.js";

const TITLES = { temporal: "The local Temporal server", server: "The control plane", worker: "The worker" };

export interface Launch {
  command: string;
  args: string[];
  environment: Environment;
  /** Opens a message channel to the process, which must be Node. */
  channel?: boolean;
  /** Watches the new process for the sign that it is ready, or for its own account of a failure. */
  watch(child: ChildProcess, outcome: { ready(url?: string): void; failed(failure: Failure): void }): void;
}

/** One life of one process of the stack. */
export interface Piece {
  process: ProcessIdentity | undefined;
  /** Gives the control plane's URL. Rejects, with one sentence, if the process ends or stalls first. */
  ready: Promise<string | undefined>;
  /** How it ended, such as `exit status 1` or `SIGKILL`. */
  ended: Promise<string>;
  stop(): Promise<void>;
}

export function launchPiece(home: string, name: PieceName, launch: Launch): Piece {
  const logFile = logFileOf(home, name);
  const log = createLog(logFile);
  const child = spawn(launch.command, launch.args, {
    cwd: home,
    env: launch.environment,
    stdio: ["ignore", "pipe", "pipe", launch.channel ? "ipc" : "ignore"],
  });
  const identity = identifyProcess(child.pid);
  let complaint = "";
  child.stdout?.on("data", log);
  child.stderr?.on("data", log);
  if (child.stderr) {
    createInterface({ input: child.stderr }).on("line", (line) => {
      if (/error/i.test(line) || !complaint) complaint = line.trim().replace(/\.$/, "").slice(0, 300);
    });
  }

  const ended = new Promise<string>((resolve) => {
    child.on("error", (error) => resolve(error.message));
    child.once("exit", (status, signal) => {
      const done = (): void => resolve(signal ?? `exit status ${status}`);
      // Its last words may still be in the pipe, which a child of its own may hold open for ever.
      child.once("close", done);
      setTimeout(done, 500).unref();
    });
  });

  const ready = new Promise<string | undefined>((resolve, reject) => {
    const giveUp = (what: string): void =>
      reject(new HoldfastError("stack_failed", `${TITLES[name]} ${what}; its log is ${logFile}.`));
    launch.watch(child, { ready: resolve, failed: ({ code, message }) => reject(new HoldfastError(code, message)) });
    void ended.then((how) => giveUp(`ended as it started (${complaint || how})`));
    void sleep(LIMITS.local.processStartMs, undefined, { ref: false }).then(() =>
      giveUp(`was not ready after ${LIMITS.local.processStartMs / 1000} s`),
    );
  });

  return { process: identity, ready, ended, stop: () => endProcess(identity, STOP_GRACE_MS[name]) };
}
