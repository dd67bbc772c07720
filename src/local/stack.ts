// Starts, replaces and stops a home's background stack, from outside its keeper.
import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, existsSync, openSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { distPath } from "../config/dist.js";
import { resolveHome } from "../config/home.js";
import { readBuildRecord } from "../config/manifest.js";
import type { Environment } from "../domain/environment.js";
import { type Failure, HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { findDiskFault } from "../os/disk.js";
import { endProcess, isRunning } from "../os/processes.js";
import { ensureTemporal } from "./dev-server.js";
import {
  findRunningStack,
  isServiceUp,
  logPath,
  prepareHome,
  readRecord,
  type ServiceName,
  type StackRecord,
} from "./records.js";
import type { StatusMessage } from "./service.js";
import { digestSettings, namesTemporalAt, usesExternalTemporal } from "./settings.js";

// Any faster, and looking takes time from the processes that are starting.
const POLL_MS = 50;

/** Temporal would spend five seconds draining clients that are already gone, and has all it acknowledged on disk. */
const TEMPORAL_GRACE_MS = 100;
const KEEPER_GRACE_MS = 10_000;

export interface StartOptions {
  /** Told of the rare slow steps: fetching Temporal, replacing an older stack. */
  onProgress?: (line: string) => void;
}

/** Resolves once the home's stack is up, having started or replaced it if need be. Any number may call at once. */
export async function ensureStack(home: string, environment: Environment, options: StartOptions): Promise<StackRecord> {
  let keeper: SpawnedKeeper | undefined;
  let deadline = Date.now() + LIMITS.local.stackStartMs;
  try {
    for (; Date.now() < deadline; await sleep(POLL_MS)) {
      if (keeper?.ended && keeper.failure) throw new HoldfastError(keeper.failure.code, keeper.failure.message);
      const stack = findRunningStack(home);
      const health = stack && assessStack(stack);
      // On such a disk the keeper can neither start a service nor record why.
      const fault = health !== "up" && (await findDiskFault(home, home));
      if (fault) throw new HoldfastError(fault.code, fault.message);
      if (stack) {
        if (health === "starting") continue;
        if (health === "up") {
          checkSettings(stack, environment);
          return stack;
        }
        checkReplaceable(stack, environment);
        // A fresh start takes new ports, and if it fails too, says why.
        if (health === "outdated") options.onProgress?.("Replacing the stack of another Holdfast install.");
        await endStack(stack);
      } else if (!keeper || keeper.ended) {
        const fetchStart = Date.now();
        keeper = await spawnKeeper(home, environment, options);
        deadline += Date.now() - fetchStart;
      }
    }
  } finally {
    // Lets this process exit while the keeper lives on.
    if (keeper?.child.connected) keeper.child.disconnect();
    keeper?.child.unref();
  }
  await endStack(findRunningStack(home));
  throw new HoldfastError(
    "stack_failed",
    `The stack was not ready after ${LIMITS.local.stackStartMs / 1000} s; its logs are in ${dirname(logPath(home, "keeper"))}.`,
  );
}

function assessStack(stack: StackRecord): "up" | "starting" | "outdated" | "stuck" {
  if (isOutdated(stack.install)) return "outdated";
  if (!stack.started) return "starting";
  const services = Object.values(stack.pieces);
  if (services.some((service) => service.failure)) return "stuck";
  return services.every(isServiceUp) ? "up" : "starting";
}

/** A shell that says nothing joins the running stack; one that asks for other data must not get this stack's. */
export function checkSettings(stack: StackRecord, environment: Environment): void {
  const ours = digestSettings(environment);
  if (namesTemporalAt(environment, stack.temporalAddress)) delete ours.TEMPORAL_ADDRESS;
  const name = Object.keys(ours).find((key) => stack.settings[key] !== ours[key]);
  if (!name) return;
  throw new HoldfastError(
    "invalid_config",
    `The running stack was started with another ${name}; run \`holdfast down\` and try again, or unset it.`,
  );
}

/** A stack started again from a shell that lacks its settings would turn to other data without a word. */
function checkReplaceable(stack: StackRecord, environment: Environment): void {
  const ours = digestSettings(environment);
  const name = Object.keys(stack.settings).find((key) => stack.settings[key] !== ours[key]);
  if (!name) return;
  throw new HoldfastError(
    "invalid_config",
    `The stack has to be restarted, and was started with another ${name}; set that as it was, or run \`holdfast down\`.`,
  );
}

/** On a fleet's host, a stack would be a second control plane, with the store's credentials open to commands. */
function checkMayStart({ HOLDFAST_AUTOSTART, HOLDFAST_USER, HOLDFAST_DATABASE_URL }: Environment): void {
  const isFleetHost = HOLDFAST_USER && HOLDFAST_DATABASE_URL?.startsWith("postgres");
  if (!isFleetHost && !/^(0|false)$/i.test(HOLDFAST_AUTOSTART ?? "")) return;
  throw new HoldfastError(
    "unreachable",
    "No control plane runs here, and none is started on a fleet's host; run this where one does (with Compose: `docker compose exec control-plane holdfast …`), or set HOLDFAST_URL and HOLDFAST_TOKEN.",
  );
}

interface SpawnedKeeper {
  child: ChildProcess;
  ended: boolean;
  failure?: Failure;
}

async function spawnKeeper(home: string, environment: Environment, options: StartOptions): Promise<SpawnedKeeper> {
  checkMayStart(environment);
  const program = usesExternalTemporal(environment) ? undefined : await ensureTemporal(environment, options.onProgress);
  prepareHome(home);
  const logFile = logPath(home, "keeper");
  const log = openSync(logFile, "a", 0o600);
  const child = spawn(process.execPath, [distPath("keeper.js"), home], {
    cwd: home,
    env: { ...withAbsolutePaths(environment), HOLDFAST_HOME: home, HOLDFAST_TEMPORAL_CLI: program },
    detached: true,
    stdio: ["ignore", log, log, "ipc"],
  });
  closeSync(log);
  const keeper: SpawnedKeeper = { child, ended: false };
  const end = (how: string | undefined): void => {
    const message = `The stack ended as it started (${how}); its log is ${logFile}.`;
    if (how) keeper.failure ??= { code: "stack_failed", message };
    keeper.ended = true;
  };
  child.on("message", (message: StatusMessage) => {
    if (message.kind === "failed") keeper.failure = message.failure;
  });
  child.once("error", (error) => end(error.message));
  child.once("close", (status, signal) => end(signal ?? (status ? `exit status ${status}` : undefined)));
  return keeper;
}

/** The stack runs in the home, where a path relative to the user's directory would name something else. */
function withAbsolutePaths(environment: Environment): Environment {
  const isPath = (name: string): boolean => /^TEMPORAL_(CONFIG_FILE|TLS_\w+_PATH)$/.test(name);
  return Object.fromEntries(
    Object.entries(environment).map(([name, value]) => [name, value && isPath(name) ? resolve(value) : value]),
  );
}

/** Stops the background stack, and resolves to whether it was running. Commands that are running carry on. */
export function stopStack(environment: Environment): Promise<boolean> {
  return endStack(readRecord(resolveHome(environment), "stack"));
}

/** Resolves, once no process of the stack is left, to whether there was one. */
async function endStack(stack: StackRecord | undefined): Promise<boolean> {
  if (!stack) return false;
  const wasRunning = [stack.keeper, ...Object.values(stack.pieces ?? {}).map((it) => it.process)].some(isRunning);
  await endProcess(stack.keeper, KEEPER_GRACE_MS);
  // A keeper that was killed has left them behind.
  await endServices(stack);
  return wasRunning;
}

/** Temporal goes last, so that the worker can hand back what it holds. */
export async function endServices(stack: StackRecord | undefined): Promise<void> {
  await Promise.all([endService(stack, "server"), endService(stack, "worker")]);
  await endService(stack, "temporal");
}

export const endService = (stack: StackRecord | undefined, name: ServiceName): Promise<void> =>
  endProcess(stack?.pieces?.[name]?.process, name === "temporal" ? TEMPORAL_GRACE_MS : LIMITS.local.stopMs);

const toRelease = (version: string): string => version.replace(/[-+].*/, "");

/** A newer release is left alone: it may have moved the store to a format that this one cannot open. */
export function isOutdated(running: StackRecord["install"]): boolean {
  const ours = readBuildRecord();
  if (!existsSync(running.path)) return true;
  const newer = toRelease(running.version).localeCompare(toRelease(ours.version), "en", { numeric: true }) > 0;
  return running.build !== ours.build && !newer;
}
