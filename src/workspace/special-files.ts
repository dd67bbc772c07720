// Git opens its own files without asking what they are, and waits for ever on a FIFO. Looking first would cost every
// snapshot a second walk, so the search begins only when git is slow.
import { closeSync, constants, openSync, statSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { LIMITS } from "../domain/limits.js";
import { paced } from "../os/cancellation.js";
import { readFileStart, tryOrUndefined } from "../os/files.js";
import { formatRawPath, type RawPath, toRawPath } from "./raw-path.js";

const SLOW_MS = 400;
const RELEASE_MS = 5;
const MAX_KNOWN_FIFOS = 1000;
const MAX_CONFIG_BYTES = 65_536;

const NAMED_FILE = /^[ \t]*(path|excludesfile|attributesfile)[ \t]*=[ \t]*"?([^"\n]+)/gim;
const IN_GIT_DIRECTORY = /\/\.git\//;
const RULE_FILE = /\/\.(?:gitignore|gitattributes|gitmodules|mailmap)$/;

/** Where a run of git reads files that a command may have replaced. */
export interface GitPlaces {
  top?: string;
  gitDir?: string;
}

export interface SpecialFile {
  path: string;
  kind: "FIFO" | "device";
}

/** Absolute. Later runs of git need not be slow to get past these. */
const knownFifos = new Set<RawPath>();

const toBytes = (path: RawPath): Buffer => Buffer.from(path, "latin1");

/**
 * While a run of git lasts, makes each FIFO among its files read as empty. That is no help with a device, or with a
 * FIFO that is read-only or held open, so these go to `onStuck`. Returns what ends the watch.
 */
export function watchSpecialFiles({ top, gitDir }: GitPlaces, onStuck: (file: SpecialFile) => void): () => void {
  const [rawTop, rawGitDir] = [top, gitDir].map((dir) => dir && toRawPath(dir));
  const gitDirs = rawGitDir ? [rawGitDir] : [];
  const isBelow = (dirs: readonly (RawPath | undefined)[], path: RawPath): boolean =>
    dirs.some((dir) => dir && path.startsWith(`${dir}/`));
  const fifos = new Set<RawPath>();
  const timers: NodeJS.Timeout[] = [];
  let isOver = false;

  function check(path: RawPath, isFollowed: boolean): void {
    const stats = isOver ? undefined : tryOrUndefined(() => statSync(toBytes(path)));
    // A link to /dev/null is a usual way to switch a hook off.
    if (isFollowed && stats?.isCharacterDevice() && stats.rdev !== statSync("/dev/null").rdev)
      onStuck({ path: formatRawPath(path), kind: "device" });
    if (!stats?.isFIFO()) return void knownFifos.delete(path);
    if (knownFifos.size >= MAX_KNOWN_FIFOS) knownFifos.clear();
    knownFifos.add(path);
    if (fifos.size === 0) {
      timers.push(setInterval(() => fifos.forEach(releaseReader), RELEASE_MS));
      timers.push(setTimeout(() => onStuck({ path: formatRawPath(path), kind: "FIFO" }), LIMITS.workspace.fifoMs));
    }
    if (fifos.size < MAX_KNOWN_FIFOS) fifos.add(path);
  }

  /** A linked work tree's files are in another directory, and the configuration can name files anywhere. */
  function checkNamedFiles(dir: RawPath): void {
    const read = (path: RawPath): string => readFileStart(toBytes(path), MAX_CONFIG_BYTES)?.toString("latin1") ?? "";
    const commonDir = resolve(dir, read(`${dir}/commondir`).trim());
    gitDirs.push(commonDir);
    for (const [, key, name = ""] of read(`${commonDir}/config`).matchAll(NAMED_FILE))
      check(resolve(key === "path" ? commonDir : (rawTop ?? dir), name.trim()), true);
  }

  async function search(): Promise<void> {
    if (rawGitDir) checkNamedFiles(rawGitDir);
    for (let pauseMs = SLOW_MS; !isOver; pauseMs *= 2) {
      const dirs = new Set(rawTop ? [...gitDirs, rawTop] : gitDirs);
      for (const dir of dirs) {
        const entries = await readdir(toBytes(dir), { withFileTypes: true, encoding: "latin1" }).catch(() => []);
        for await (const entry of paced(entries)) {
          const path = `${dir}/${entry.name}`;
          if (entry.isDirectory()) dirs.add(path);
          else if (entry.isFile()) continue;
          else if (isBelow(gitDirs, path)) check(path, true);
          else if (RULE_FILE.test(path) || IN_GIT_DIRECTORY.test(path)) check(path, false);
        }
        if (isOver) return;
      }
      await sleep(pauseMs, undefined, { ref: false });
    }
  }

  for (const path of knownFifos) if (isBelow([rawTop, rawGitDir], path)) check(path, false);
  // The search only helps git along. Whatever stops it, git still has its deadline.
  timers.push(setTimeout(() => search().catch(() => {}), SLOW_MS));
  return () => {
    isOver = true;
    timers.forEach(clearTimeout);
  };
}

/** A reader that waits on a FIFO gets the end of the file when a writer comes and goes. With no reader, this fails. */
function releaseReader(path: RawPath): void {
  if (tryOrUndefined(() => statSync(toBytes(path)).isFIFO()))
    tryOrUndefined(() => closeSync(openSync(toBytes(path), constants.O_WRONLY | constants.O_NONBLOCK)));
}
