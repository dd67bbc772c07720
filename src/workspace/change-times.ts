// When files last changed, as a session's snapshots found them. A snapshot itself holds no times.
import { appendFile, mkdir, readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { z } from "zod";
import { sessionDirectory as sessionDirOf } from "../config/home.js";
import { ignoreMissing as unlessMissing } from "../os/files.js";
import { liveFilesOf } from "./live-files.js";
import type { RawPath } from "./raw-path.js";

interface Place {
  home: string;
  sessionId: string;
}

const lineSchema = z.array(z.tuple([z.string(), z.number()]));

const fileOf = ({ home, sessionId }: Place): string => join(sessionDirOf(home, sessionId), "change-times.jsonl");

/** It takes the inode's change time, which `touch`, `cp -p` and `mv` cannot set back. */
export async function noteChangeTimes(place: Place, root: string, paths: readonly RawPath[]): Promise<void> {
  const live = liveFilesOf(root);
  const times = paths.flatMap((path) => {
    const stats = live.stat(path);
    return stats ? [[path, stats.ctimeMs]] : [];
  });
  if (times.length === 0) return;
  await mkdir(dirname(fileOf(place)), { recursive: true, mode: 0o700 });
  // The line feed comes first, so that a line that a crash cut short spoils no other.
  await appendFile(fileOf(place), `\n${JSON.stringify(times)}`, { mode: 0o600 });
}

/** In milliseconds, by path. */
export async function changeTimesOf(place: Place): Promise<Map<RawPath, number[]>> {
  const text = (await readFile(fileOf(place), "utf8").catch(unlessMissing)) ?? "";
  const times = new Map<RawPath, number[]>();
  for (const [path, time] of text.split("\n").flatMap(timesIn)) times.set(path, [...(times.get(path) ?? []), time]);
  return times;
}

function timesIn(line: string): z.infer<typeof lineSchema> {
  try {
    return lineSchema.parse(JSON.parse(line));
  } catch {
    return [];
  }
}
