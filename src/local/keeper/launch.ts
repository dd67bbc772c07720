import { type ChildProcess, spawn } from "node:child_process";
import { appendFileSync, existsSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { distPath } from "../../config/dist.js";
import { type Environment, pickVariables } from "../../domain/environment.js";
import { type Failure, HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { endProcess, identifyProcess, type ProcessIdentity } from "../../os/processes.js";
import { devServerArguments, isDevServerReady } from "../dev-server.js";
import { localDirectory, logPath, type ServiceName } from "../records.js";
import { KEEPER_VARIABLE, type StartMessage, type StatusMessage } from "../service.js";
import { STOP_GRACE_MS } from "../stack.js";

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
export interface KeptService {
  process: ProcessIdentity | undefined;
  /** Gives the control plane's URL. Rejects, with one sentence, if the process ends or stalls first. */
  ready: Promise<string | undefined>;
  /** How it ended, such as `exit status 1` or `SIGKILL`. */
  ended: Promise<string>;
  stop(): Promise<void>;
}

export function launchService(home: string, name: ServiceName, launch: Launch): KeptService {
  const logFile = logPath(home, name);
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

export function devServerLaunch(home: string, program: string, port: number, environment: Environment): Launch {
  const databaseFile = join(localDirectory(home), "temporal.db");
  // Temporal lays out its tables only in a file that does not exist, so a first start cut short would fail for ever.
  const unfinished = `${databaseFile}.unfinished`;
  if (existsSync(unfinished))
    for (const ending of ["", "-journal", "-wal", "-shm"]) rmSync(databaseFile + ending, { force: true });
  if (!existsSync(databaseFile)) writeFileSync(unfinished, "");
  return {
    command: program,
    args: devServerArguments({ port, databaseFile, namespace: environment.TEMPORAL_NAMESPACE }),
    environment: pickVariables(environment, ["PATH", "HOME", "TMPDIR"]),
    watch({ stdout }, outcome) {
      if (!stdout) return;
      createInterface({ input: stdout }).on("line", (line) => {
        if (!isDevServerReady(line)) return;
        rmSync(unfinished, { force: true });
        outcome.ready();
      });
    },
  };
}

/** `holdfast server` or `holdfast worker`. It loads its code while Temporal starts, then asks for its settings. */
export function commandLaunch(
  name: "server" | "worker",
  environment: Environment,
  finalEnvironment: () => Promise<Environment>,
): Launch {
  return {
    command: process.execPath,
    args: [distPath("cli.js"), name],
    environment: { ...environment, [KEEPER_VARIABLE]: "1" },
    channel: true,
    watch(child, outcome) {
      const goAhead = async (): Promise<void> => {
        const message: StartMessage = { environment: await finalEnvironment() };
        // If it has died meanwhile, its exit tells the story.
        child.send(message, () => {});
      };
      child.on("message", (message: StatusMessage) => {
        if (message.kind === "loaded") void goAhead();
        else if (message.kind === "ready") outcome.ready(message.url);
        else outcome.failed(message.failure);
      });
    },
  };
}

/** Appends to `path`. A full file becomes `<path>.1`, which replaces the one before it. */
export function createLog(path: string, maxBytes = LIMITS.local.logBytes): (text: string | Buffer) => void {
  return (text) => {
    try {
      const size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
      if (size > 0 && size + Buffer.byteLength(text) > maxBytes) renameSync(path, `${path}.1`);
      appendFileSync(path, text, { mode: 0o600 });
    } catch {
      // A full disk or a deleted folder must not take the stack down for the sake of a log line.
    }
  };
}
