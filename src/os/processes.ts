import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { systemErrorCode } from "../domain/errors.js";
import { withCancellation } from "./cancellation.js";
import { tryOrUndefined } from "./files.js";
import { readProgramOutputSync, runProgram } from "./run-program.js";

/** Names one process within one boot. A pid alone does not: pids are reused. */
export interface ProcessId {
  pid: number;
  /** When it started, in the table's ticks. */
  start: number;
}

/** Names one process across boots too, and so can be stored by itself. */
export interface ProcessIdentity {
  pid: number;
  start: string;
}

export interface LiveProcess extends ProcessId {
  parent: number;
  group: number;
  session: number;
}

/** What the operating system says about its processes. Zombies are left out. */
interface ProcessTable {
  msPerTick: number;
  /** Differs wherever the same pid and start time could mean another process. */
  boot(): Promise<string>;
  find(pid: number): Promise<LiveProcess | undefined>;
  list(): Promise<LiveProcess[]>;
  /** The `start` of a process's identity. */
  readStart(pid: number): string | undefined;
}

const NOT_VISIBLE = ["ENOENT", "ESRCH", "EACCES", "EPERM"];
const PS_OPTIONS = { env: { LC_ALL: "C", TZ: "UTC" }, timeoutMs: 30_000, maxOutputBytes: 64 * 1024 * 1024 };

const procTable: ProcessTable = {
  msPerTick: 10,
  boot: async () => `${readBootId()} ${readlinkSync("/proc/self/ns/pid")}`,
  find: async (pid) => readStat(pid),
  list: async () => readdirSync("/proc").flatMap((name) => (/^\d+$/.test(name) && readStat(Number(name))) || []),
  readStart(pid) {
    const live = readStat(pid);
    return live && `${readBootId()}/${live.start}`;
  },
};

let bootSession: string | undefined;

/** For macOS, which has no /proc. */
export const psTable: ProcessTable = {
  msPerTick: 1000,
  async boot() {
    bootSession ??= (await readOutput("/usr/sbin/sysctl", ["-n", "kern.bootsessionuuid"])).trim();
    return bootSession;
  },
  find: async (pid) => (await listWithPs(["-p", String(pid)]))[0],
  list: () => listWithPs(["-A"]),
  readStart(pid) {
    const args = ["-o", "stat=", "-o", "lstart=", "-p", String(pid)];
    const stdout = tryOrUndefined(() => readProgramOutputSync("/bin/ps", args, PS_OPTIONS));
    const [, state, start] = /^\s*(\S+)\s+(.*\S)/.exec(stdout ?? "") ?? [];
    return state?.startsWith("Z") ? undefined : start;
  },
};

export const processTable: ProcessTable = process.platform === "linux" ? procTable : psTable;

/** Never throws: a keeper that is out of descriptors for a moment must go on starting and stopping its services. */
export function identifyProcess(pid: number | undefined): ProcessIdentity | undefined {
  if (pid === undefined || !Number.isInteger(pid) || pid <= 0) return undefined;
  const start = tryOrUndefined(() => processTable.readStart(pid));
  return start === undefined ? undefined : { pid, start };
}

export function isRunning(identity: ProcessIdentity | undefined): boolean {
  return identity?.start !== undefined && identifyProcess(identity.pid)?.start === identity.start;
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

/** Does nothing if the group has gone, or is not ours to signal. */
export function signalGroup(group: number | undefined, signal: NodeJS.Signals): void {
  // To `kill`, 0 is our own group and -1 is everyone.
  if (group !== undefined && group > 1) tryOrUndefined(() => process.kill(-group, signal));
}

export const runPs = (args: string[]): Promise<string> => readOutput("/bin/ps", args);

const readBootId = (): string => readFileSync("/proc/sys/kernel/random/boot_id", "latin1").trim();

function readStat(pid: number): LiveProcess | undefined {
  // Any other error, such as running out of descriptors, says nothing about the process.
  const stat = tryOrUndefined(() => readFileSync(`/proc/${pid}/stat`, "latin1"), NOT_VISIBLE) ?? "";
  // The program's name comes first and may hold spaces and brackets.
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  const at = (index: number): number => Number(fields[index]);
  // A process shows as a zombie once its first thread has ended, and holds its ports until the last has.
  const hasEnded = fields[0] === "X" || (fields[0] === "Z" && at(17) <= 1);
  if (fields.length < 20 || hasEnded) return undefined;
  return { pid, parent: at(1), group: at(2), session: at(3), start: at(19) };
}

async function listWithPs(selection: string[]): Promise<LiveProcess[]> {
  const columns = ["pid=", "ppid=", "pgid=", "stat=", "lstart="].flatMap((column) => ["-o", column]);
  return (await runPs([...selection, ...columns])).split("\n").flatMap((line) => {
    const [pid, parent, group, state, ...date] = line.trim().split(/\s+/);
    if (!state || state.startsWith("Z")) return [];
    const start = Date.parse(`${date.join(" ")} UTC`) / 1000;
    // macOS does not show sessions. A detached child leads both its session and its group.
    return [{ pid: Number(pid), parent: Number(parent), group: Number(group), session: Number(group), start }];
  });
}

async function readOutput(program: string, args: string[]): Promise<string> {
  // A cancel needs this very answer, to find what it must kill.
  const { exitCode, stdout, stderr } = await withCancellation(undefined, () => runProgram(program, args, PS_OPTIONS));
  // `ps` exits with 1 when a process that it was asked for is gone.
  if (exitCode === 0 || exitCode === 1) return stdout.toString();
  throw new Error(`${program} failed: ${stderr.trim()}`);
}

/** Any other error, such as running out of descriptors, must not pass for an answer. */
export function unlessGone(error: unknown): undefined {
  if (!["ENOENT", "ESRCH"].includes(systemErrorCode(error) ?? "")) throw error;
}

/** Undefined for a process that we may not look into. None for one that is gone, or where there is no `/proc`. */
export function listOpenFiles(pid: number): string[] | undefined {
  try {
    return readdirSync(`/proc/${pid}/fd`).flatMap((fd) => {
      try {
        return readlinkSync(`/proc/${pid}/fd/${fd}`);
      } catch (error) {
        return unlessGone(error) ?? [];
      }
    });
  } catch (error) {
    return ["EACCES", "EPERM"].includes(systemErrorCode(error) ?? "") ? undefined : (unlessGone(error) ?? []);
  }
}
