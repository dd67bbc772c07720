import { spawn } from "node:child_process";
import { closeSync, mkdirSync, openSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { distPath } from "../config/dist.js";
import type { Environment } from "../domain/environment.js";
import { type Failure, HoldfastError, messageOf } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { isOutdated } from "./install.js";
import type { Report } from "./messages.js";
import { isPieceUp, localDirOf, logFileOf, runningStackOf, type StackRecord } from "./records.js";
import { namesTemporal, settingsOf } from "./settings.js";
import { endStack } from "./stop.js";
import { ensureTemporal } from "./temporal-program.js";

// Any faster, and looking takes time from the processes that are starting.
const POLL_MS = 50;

export interface StartOptions {
  /** Told of the rare slow steps: fetching Temporal, replacing an older stack. */
  onProgress?: (line: string) => void;
}

type Verdict = "up" | "coming" | "outdated" | "stuck";

function verdictOn(stack: StackRecord): Verdict {
  if (isOutdated(stack.install)) return "outdated";
  if (!stack.started) return "coming";
  const pieces = Object.values(stack.pieces);
  if (pieces.some((piece) => piece.failure)) return "stuck";
  return pieces.every(isPieceUp) ? "up" : "coming";
}

/** A shell that says nothing joins the running stack; one that asks for other data must not get this stack's. */
export function checkSettings(stack: StackRecord, environment: Environment): void {
  const [name] = Object.entries(settingsOf(environment)).find(([key, digest]) => stack.settings[key] !== digest) ?? [];
  if (!name) return;
  if (name === "TEMPORAL_ADDRESS" && environment[name]?.replace("localhost", "127.0.0.1") === stack.temporalAddress) {
    checkSettings(stack, { ...environment, [name]: undefined });
    return;
  }
  throw new HoldfastError(
    "invalid_config",
    `The running stack was started with another ${name}; run \`holdfast down\` and try again, or unset it.`,
  );
}

/** A stack started again from a shell that lacks its settings would turn to other data without a word. */
function checkReplaceable(stack: StackRecord, environment: Environment): void {
  const ours = settingsOf(environment);
  const name = Object.keys(stack.settings).find((key) => stack.settings[key] !== ours[key]);
  if (!name) return;
  throw new HoldfastError(
    "invalid_config",
    `The stack has to be restarted, and was started with another ${name}; set that as it was, or run \`holdfast down\`.`,
  );
}

export function prepareHome(home: string): void {
  try {
    for (const path of [localDirOf(home), dirname(logFileOf(home, "keeper"))]) {
      mkdirSync(path, { recursive: true, mode: 0o700 });
    }
  } catch (cause) {
    const message = `The home ${home} cannot be written (${messageOf(cause)}); set HOLDFAST_HOME to a directory of yours.`;
    throw new HoldfastError("invalid_config", message, { cause });
  }
}

/** The stack runs in the home, where a path relative to the user's directory would name something else. */
function withAbsolutePaths(environment: Environment): Environment {
  const isPath = (name: string): boolean => /^TEMPORAL_(CONFIG_FILE|TLS_\w+_PATH)$/.test(name);
  return Object.fromEntries(
    Object.entries(environment).map(([name, value]) => [name, value && isPath(name) ? resolve(value) : value]),
  );
}

interface Attempt {
  ended: boolean;
  failure?: Failure;
  /** Lets this process exit while the keeper lives on. */
  release(): void;
}

async function spawnKeeper(home: string, environment: Environment, options: StartOptions): Promise<Attempt> {
  // The stack would hold the database's address where the commands of this machine's worker can read it.
  if (environment.HOLDFAST_USER && environment.HOLDFAST_DATABASE_URL?.startsWith("postgres")) {
    const message = "No control plane runs here; run this where one does, or set HOLDFAST_URL to it.";
    throw new HoldfastError("unreachable", message);
  }
  const program = namesTemporal(environment) ? undefined : await ensureTemporal(environment, options.onProgress);
  prepareHome(home);
  const logFile = logFileOf(home, "keeper");
  const log = openSync(logFile, "a", 0o600);
  const child = spawn(process.execPath, [distPath("keeper.js"), home], {
    cwd: home,
    env: { ...withAbsolutePaths(environment), HOLDFAST_HOME: home, HOLDFAST_TEMPORAL_CLI: program },
    detached: true,
    stdio: ["ignore", log, log, "ipc"],
  });
  closeSync(log);
  const attempt: Attempt = {
    ended: false,
    release() {
      if (child.connected) child.disconnect();
      child.unref();
    },
  };
  const end = (how: string | undefined): void => {
    const message = `The stack ended as it started (${how}); its log is ${logFile}.`;
    if (how) attempt.failure ??= { code: "stack_failed", message };
    attempt.ended = true;
  };
  child.on("message", (message: Report) => {
    if (message.kind === "failed") attempt.failure = message.failure;
  });
  child.once("error", (error) => end(error.message));
  child.once("close", (status, signal) => end(signal ?? (status ? `exit status ${status}` : undefined)));
  return attempt;
}

/** Resolves once the home's stack is up, having started or replaced it if need be. Any number may call at once. */
export async function ensureStack(home: string, environment: Environment, options: StartOptions): Promise<StackRecord> {
  let attempt: Attempt | undefined;
  let deadline = Date.now() + LIMITS.local.stackStartMs;
  try {
    for (; Date.now() < deadline; await sleep(POLL_MS)) {
      if (attempt?.ended && attempt.failure) throw new HoldfastError(attempt.failure.code, attempt.failure.message);
      const stack = runningStackOf(home);
      if (stack) {
        const verdict = verdictOn(stack);
        if (verdict === "coming") continue;
        if (verdict === "up") {
          checkSettings(stack, environment);
          return stack;
        }
        checkReplaceable(stack, environment);
        // A fresh start takes new ports, and if it fails too, says why.
        if (verdict === "outdated") options.onProgress?.("Replacing the stack of another Holdfast install.");
        await endStack(stack);
      } else if (!attempt || attempt.ended) {
        const fetchStart = Date.now();
        attempt = await spawnKeeper(home, environment, options);
        deadline += Date.now() - fetchStart;
      }
    }
  } finally {
    attempt?.release();
  }
  await endStack(runningStackOf(home));
  throw new HoldfastError(
    "stack_failed",
    `The stack was not ready after ${LIMITS.local.stackStartMs / 1000} s; its logs are in ${dirname(logFileOf(home, "keeper"))}.`,
  );
}
