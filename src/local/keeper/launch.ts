// Starts one service of the stack once, logs its output, and tells when it is ready.

import { appendFileSync, existsSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Environment, pickVariables } from "../../domain/environment.js";
import { HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { identifyProcess } from "../../os/processes.js";
import { type Argv, spawnService } from "../../os/service.js";
import { devServerArguments, isDevServerReady } from "../dev-server.js";
import { localDirectory, logPath, type ServiceName } from "../records.js";
import type { StatusMessage } from "../service.js";

const TITLES = { temporal: "The local Temporal server", server: "The control plane", worker: "The worker" };

export interface Launch {
  argv: Argv;
  environment: Environment;
  /** For Temporal: whether this line of its output says that it is ready. */
  isReady?(line: string): boolean;
  /** For our own services, which have a message channel: the environment to run with once their code has loaded. */
  finalEnvironment?(): Promise<Environment>;
}

/** `ready` gives the control plane's URL. It rejects, with one sentence, if the process ends or stalls first. */
export function launchService(home: string, name: ServiceName, launch: Launch) {
  const logFile = logPath(home, name);
  const log = createLog(logFile);
  let errorLine = "";
  let onReadyLine = (): void => {};
  const { child, ended } = spawnService(launch.argv, {
    cwd: home,
    env: launch.environment,
    ipc: launch.finalEnvironment !== undefined,
    onLine(line, stream) {
      log(`${line}\n`);
      if (stream === "stdout" && launch.isReady?.(line)) onReadyLine();
      if (stream === "stderr" && (/error/i.test(line) || !errorLine))
        errorLine = line.trim().replace(/\.$/, "").slice(0, 300);
    },
  });

  const ready = new Promise<string | undefined>((resolve, reject) => {
    const giveUp = (what: string): void =>
      reject(new HoldfastError("stack_failed", `${TITLES[name]} ${what}; its log is ${logFile}.`));
    onReadyLine = () => resolve(undefined);
    child.on("message", async (message: StatusMessage) => {
      if (message.kind === "ready") resolve(message.url);
      else if (message.kind === "failed") reject(new HoldfastError(message.failure.code, message.failure.message));
      // If it has died meanwhile, its exit is what gets reported.
      else child.send({ environment: await launch.finalEnvironment?.() }, () => {});
    });
    void ended.then((how) => giveUp(`ended as it started (${errorLine || how})`));
    const { processStartMs } = LIMITS.local;
    setTimeout(giveUp, processStartMs, `was not ready after ${processStartMs / 1000} s`).unref();
  });

  return { process: identifyProcess(child.pid), ready, ended };
}

export function devServerLaunch(home: string, port: number, environment: Environment): Launch {
  const databaseFile = join(localDirectory(home), "temporal.db");
  // Temporal lays out its tables only in a file that does not exist, so a first start cut short would fail for ever.
  const unfinished = `${databaseFile}.unfinished`;
  if (existsSync(unfinished))
    for (const ending of ["", "-journal", "-wal", "-shm"]) rmSync(databaseFile + ending, { force: true });
  if (!existsSync(databaseFile)) writeFileSync(unfinished, "");
  const args = devServerArguments({ port, databaseFile, namespace: environment.TEMPORAL_NAMESPACE });
  return {
    argv: [environment.HOLDFAST_TEMPORAL_CLI ?? "temporal", ...args],
    environment: pickVariables(environment, ["PATH", "HOME", "TMPDIR"]),
    isReady(line) {
      if (!isDevServerReady(line)) return false;
      rmSync(unfinished, { force: true });
      return true;
    },
  };
}

/** Appends to `path`. A full file becomes `<path>.1`, which replaces the one before it. */
export function createLog(path: string, maxBytes = LIMITS.local.logBytes): (text: string) => void {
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
