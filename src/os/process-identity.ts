import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { HoldfastError } from "../domain/errors.js";

/** Names one process for ever. A pid alone does not: it is given out again, and after a reboot at once. */
export interface ProcessIdentity {
  pid: number;
  start: string;
}

function startFromProc(pid: number): string | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "latin1");
    // The name in parentheses may hold anything; the state follows it, and the start time is 19 fields on.
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    // A process shows as a zombie once its first thread has ended, and holds its ports until the last has.
    if (fields[0] === "Z" && Number(fields[17]) <= 1) return undefined;
    return `${readFileSync("/proc/sys/kernel/random/boot_id", "latin1").trim()}/${fields[19]}`;
  } catch {
    return undefined;
  }
}

function startFromPs(pid: number): string | undefined {
  const options = { encoding: "utf8", env: { LC_ALL: "C", TZ: "UTC" } } as const;
  const { stdout } = spawnSync("/bin/ps", ["-o", "stat=", "-o", "lstart=", "-p", String(pid)], options);
  const [, state, start] = /^\s*(\S+)\s+(.*\S)/.exec(stdout ?? "") ?? [];
  return state?.startsWith("Z") ? undefined : start;
}

export function identify(pid: number | undefined): ProcessIdentity | undefined {
  if (pid === undefined || !Number.isInteger(pid) || pid <= 0) return undefined;
  const start = process.platform === "linux" ? startFromProc(pid) : startFromPs(pid);
  return start === undefined ? undefined : { pid, start };
}

export function isRunning(identity: ProcessIdentity | undefined): boolean {
  return identity?.start !== undefined && identify(identity.pid)?.start === identity.start;
}

/** Asks a process to end, and kills it after `graceMs`. Does nothing to another process that has its pid. */
export async function endProcess(identity: ProcessIdentity | undefined, graceMs: number): Promise<void> {
  const killAt = performance.now() + graceMs;
  const send = (signal: NodeJS.Signals): void => {
    try {
      if (identity && isRunning(identity)) process.kill(identity.pid, signal);
    } catch (error) {
      if (isRunning(identity)) throw error;
    }
  };
  send("SIGTERM");
  // A stopped process handles no signal until it is continued.
  send("SIGCONT");
  while (isRunning(identity)) {
    if (performance.now() >= killAt) send("SIGKILL");
    await sleep(20);
  }
}

export function ownIdentity(): ProcessIdentity {
  const identity = identify(process.pid);
  if (identity) return identity;
  throw new HoldfastError(
    "unsupported_platform",
    "Holdfast needs /proc or ps to tell its processes apart; run it on Linux, on macOS or in WSL.",
  );
}
