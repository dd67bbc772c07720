import { execFile } from "node:child_process";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { promisify } from "node:util";
import { systemCodeOf } from "../domain/errors.js";
import { isJsonObject } from "../domain/json.js";

/** Names one process within one boot. A pid alone does not: pids are reused. */
export interface ProcessId {
  pid: number;
  /** When it started, in the table's ticks. */
  start: number;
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
  /** The command tags that each of these processes inherited. */
  tagsOf(pids: readonly number[]): Promise<Map<number, string[]>>;
}

export const TAG_VARIABLE = "HOLDFAST_COMMAND";

const TAG_IN_ENVIRONMENT = new RegExp(`(?:^|[\\0 ])${TAG_VARIABLE}=(\\d+)`);
const TAG_IN_LIMITS = /^Max file locks +(\d+)/m;
const NOT_VISIBLE = new Set(["ENOENT", "ESRCH", "EACCES", "EPERM"]);

const tagIn = (text: string, pattern: RegExp): string[] => pattern.exec(text)?.slice(1) ?? [];

function readStat(pid: number): LiveProcess | undefined {
  let stat: string;
  try {
    stat = readFileSync(`/proc/${pid}/stat`, "latin1");
  } catch (error) {
    // Any other error, such as running out of descriptors, says nothing about the process.
    if (NOT_VISIBLE.has(systemCodeOf(error) ?? "")) return undefined;
    throw error;
  }
  // The program's name comes first and may hold spaces and brackets.
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  if (fields.length < 20 || fields[0] === "Z" || fields[0] === "X") return undefined;
  const at = (index: number): number => Number(fields[index]);
  return { pid, parent: at(1), group: at(2), session: at(3), start: at(19) };
}

const procTable: ProcessTable = {
  msPerTick: 10,
  boot: async () =>
    `${readFileSync("/proc/sys/kernel/random/boot_id", "latin1").trim()} ${readlinkSync("/proc/self/ns/pid")}`,
  find: async (pid) => readStat(pid),
  list: async () => readdirSync("/proc").flatMap((name) => (/^\d+$/.test(name) && readStat(Number(name))) || []),
  async tagsOf(pids) {
    const tags = new Map<number, string[]>();
    for (const pid of pids) {
      const read = (name: string): Promise<string> => readFile(`/proc/${pid}/${name}`, "latin1").catch(() => "");
      const [limits, environment] = await Promise.all([read("limits"), read("environ")]);
      tags.set(pid, [...tagIn(limits, TAG_IN_LIMITS), ...tagIn(environment, TAG_IN_ENVIRONMENT)]);
    }
    return tags;
  },
};

async function outputOf(program: string, args: string[]): Promise<string> {
  const options = { env: { LC_ALL: "C", TZ: "UTC" }, maxBuffer: 64 * 1024 * 1024 };
  try {
    return (await promisify(execFile)(program, args, options)).stdout;
  } catch (error) {
    // `ps` exits with 1 when a process that it was asked for is gone.
    if (isJsonObject(error) && error.code === 1) return String(error.stdout);
    throw error;
  }
}

async function readPs(selection: string[]): Promise<LiveProcess[]> {
  const columns = ["pid=", "ppid=", "pgid=", "stat=", "lstart="].flatMap((column) => ["-o", column]);
  return (await outputOf("/bin/ps", [...selection, ...columns])).split("\n").flatMap((line) => {
    const [pid, parent, group, state, ...date] = line.trim().split(/\s+/);
    if (!state || state.startsWith("Z")) return [];
    const start = Date.parse(`${date.join(" ")} UTC`) / 1000;
    // macOS does not show sessions. A command's shell leads both its session and its group.
    return [{ pid: Number(pid), parent: Number(parent), group: Number(group), session: Number(group), start }];
  });
}

let bootSession: string | undefined;

/** For macOS, which has no /proc. */
export const psTable: ProcessTable = {
  msPerTick: 1000,
  async boot() {
    bootSession ??= (await outputOf("/usr/sbin/sysctl", ["-n", "kern.bootsessionuuid"])).trim();
    return bootSession;
  },
  find: async (pid) => (await readPs(["-p", String(pid)]))[0],
  list: () => readPs(["-A"]),
  async tagsOf(pids) {
    if (pids.length === 0) return new Map();
    const listing = await outputOf("/bin/ps", ["-Eww", "-o", "pid=", "-o", "command=", "-p", pids.join(",")]);
    return new Map(listing.split("\n").map((line) => [Number.parseInt(line, 10), tagIn(line, TAG_IN_ENVIRONMENT)]));
  },
};

export const processTable: ProcessTable = process.platform === "linux" ? procTable : psTable;

export async function isRunning(boot: string, { pid, start }: ProcessId): Promise<boolean> {
  return boot === (await processTable.boot()) && (await processTable.find(pid))?.start === start;
}
