// A worker's side of an execution's network: it finds the network process, or has the supervisor start one.
import { mkdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { distPath } from "../../config/dist.js";
import { commandsDirectory } from "../../config/home.js";
import { findUrlPasswords } from "../../domain/environment.js";
import { computeDigest } from "../../domain/ids.js";
import { tryOrUndefined } from "../../os/files.js";
import { isRunning, processTable } from "../../os/processes.js";
import { claimPath, NETWORK_CALL_PREFIX, type RunAddress, readClaim, spoolPath } from "../claim.js";
import type { Shell } from "../shell.js";
import { type Connection, type NetworkRequest, networkDirectory, networkFiles, RELOAD_SIGNAL } from "./files.js";

const POLL_MS = 10;
const START_MS = 60_000;
/** The longest that a timer can wait. It is stopped with its execution. */
const LIFETIME_MS = 2 ** 31 - 1;

export interface NetworkOptions extends Omit<NetworkRequest, "digest"> {
  home: string;
  sessionId: string;
  executionId: string;
  shell: Shell;
  /** The user's proxy variables, which go to the process and to no file. */
  environment: Record<string, string>;
}

/** Resolves once the network serves these rules; or to why there is none. One call at a time. */
export async function openNetwork(options: NetworkOptions, signal: AbortSignal): Promise<Connection | string> {
  const { home, sessionId, executionId, shell, environment, rules, programs } = options;
  const dir = networkDirectory(home, sessionId, executionId);
  const files = networkFiles(dir);
  const digest = computeDigest([JSON.stringify([rules, programs])]);
  if (files.request.read()?.digest !== digest) {
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    files.request.write({ digest, rules, programs });
  }

  const run = { commandsDir: commandsDirectory(home, sessionId), callId: NETWORK_CALL_PREFIX + executionId };
  let runNumber = 1;
  let hasStarted = false;
  for (const giveUpAt = performance.now() + START_MS; performance.now() < giveUpAt; await sleep(POLL_MS)) {
    signal.throwIfAborted();
    const { init, proxyPort, serving } = files.state.read() ?? {};
    if (serving?.process && isRunning(serving.process)) {
      const isWhole = !programs || isRunning(init);
      if (isWhole && serving.digest === digest) return { dir, init, proxyPort };
      const { pid } = serving.process;
      tryOrUndefined(() => process.kill(pid, isWhole ? RELOAD_SIGNAL : "SIGKILL"));
      continue;
    }
    while (readClaim(claimPath({ ...run, runNumber: runNumber + 1 }))) runNumber++;
    const latest = { ...run, runNumber };
    if (await isUnderWay(latest)) continue;
    if (hasStarted) return tryOrUndefined(() => readFileSync(spoolPath(latest), "utf8").trim()) || "its process ended";

    // Of two workers that get here together, the claim lets one start it.
    const next = readClaim(claimPath(latest)) ? { ...run, runNumber: runNumber + 1 } : latest;
    const argv = [process.execPath, distPath("network.js"), dir];
    const masked = findUrlPasswords(environment);
    const failure = await shell.start(next, {
      executionId,
      argv,
      cwd: "/",
      environment,
      masked,
      timeoutMs: LIFETIME_MS,
    });
    if (failure) return failure.message;
    // Without a claim, the supervisor has died, and the next one is asked.
    hasStarted = readClaim(claimPath(next)) !== undefined;
  }
  return "its process does not answer";
}

async function isUnderWay(run: RunAddress): Promise<boolean> {
  const claim = readClaim(claimPath(run));
  if (claim?.kind !== "run" || claim.exit || claim.boot !== (await processTable.boot())) return false;
  return (await processTable.find(claim.leader.pid))?.start === claim.leader.start;
}
