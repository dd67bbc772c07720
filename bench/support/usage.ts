import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";

export const MB = 1e6;

/** From Linux's /proc. `VmRSS` is the resident size now, and `VmHWM` its peak. */
export function memoryOf(pid: number, field: "VmRSS" | "VmHWM" = "VmRSS"): number {
  const kibibytes = new RegExp(`^${field}:\\s+(\\d+)`, "m").exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1];
  return Number(kibibytes) * 1024;
}

export const openFilesOf = (pid: number): number => readdirSync(`/proc/${pid}/fd`).length;

export function bytesUnder(directory: string, isCounted = (_name: string) => true): number {
  return readdirSync(directory, { recursive: true, encoding: "utf8" })
    .filter(isCounted)
    .map((name) => statSync(join(directory, name), { throwIfNoEntry: false }))
    .reduce((sum, stats) => sum + (stats?.isFile() ? stats.size : 0), 0);
}
