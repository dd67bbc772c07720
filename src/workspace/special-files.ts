// Git opens its own files without asking what they are, and waits for ever on a FIFO. Looking first would cost every
// snapshot a second walk, so the search begins only when git is slow.
import { closeSync, constants, openSync, statSync } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { paced } from "../os/cancellation.js";
import { tryOrUndefined } from "../os/files.js";
import { formatRawPath, type RawPath, toRawPath } from "./raw-path.js";

const SLOW_MS = 400;
const RELEASE_MS = 5;
const MAX_KNOWN_FIFOS = 1000;

const IN_GIT_DIRECTORY = /\/\.git\//;
const RULE_FILE = /\/\.(?:gitignore|gitattributes|gitmodules|mailmap)$/;

/** Where a run of git reads files that a command may have replaced. */
export interface GitPlaces {
  top?: string;
  gitDir?: string;
}

/** Absolute. Later runs of git need not be slow to get past these. */
const knownFifos = new Set<RawPath>();

const toBytes = (path: RawPath): Buffer => Buffer.from(path, "latin1");

/**
 * While a run of git lasts, makes each FIFO among its files read as empty. A device may never end, so it goes to
 * `onDevice`. Returns what ends the watch.
 */
export function watchSpecialFiles({ top, gitDir }: GitPlaces, onDevice: (path: string) => void): () => void {
  const roots = [gitDir, top].flatMap((dir) => (dir ? toRawPath(dir) : []));
  const isInGitDirectory = (path: RawPath): boolean =>
    IN_GIT_DIRECTORY.test(path) || (gitDir !== undefined && path.startsWith(`${roots[0]}/`));
  const listFifos = () => [...knownFifos].filter((path) => roots.some((root) => path.startsWith(`${root}/`)));
  let isOver = false;
  let releasing: NodeJS.Timeout | undefined;

  function keepReleasing(): void {
    if (!isOver) releasing ??= setInterval(() => listFifos().forEach(releaseReader), RELEASE_MS);
  }

  async function check(path: RawPath): Promise<void> {
    const stats = await stat(toBytes(path)).catch(() => undefined);
    if (stats?.isFIFO()) {
      if (knownFifos.size >= MAX_KNOWN_FIFOS) knownFifos.clear();
      knownFifos.add(path);
      keepReleasing();
    }
    // Git follows no link among the rule files, and a link to /dev/null is a usual way to switch a hook off.
    const isDevice = stats?.isCharacterDevice() && stats.rdev !== statSync("/dev/null").rdev;
    if (isDevice && gitDir && path.startsWith(`${roots[0]}/`)) onDevice(formatRawPath(path));
  }

  async function search(): Promise<void> {
    for (let pauseMs = SLOW_MS; !isOver; pauseMs *= 2) {
      const dirs = new Set(roots);
      for (const dir of dirs) {
        const entries = await readdir(toBytes(dir), { withFileTypes: true, encoding: "latin1" }).catch(() => []);
        for await (const entry of paced(entries)) {
          const path = `${dir}/${entry.name}`;
          if (entry.isDirectory()) dirs.add(path);
          else if (!entry.isFile() && (RULE_FILE.test(path) || isInGitDirectory(path))) await check(path);
        }
        if (isOver) return;
      }
      await sleep(pauseMs, undefined, { ref: false });
    }
  }

  if (listFifos().length > 0) keepReleasing();
  // The search only helps git along. Whatever stops it, git still has its deadline.
  const slow = setTimeout(() => search().catch(() => {}), SLOW_MS);
  return () => {
    isOver = true;
    clearTimeout(slow);
    clearInterval(releasing);
  };
}

/** A reader that waits on a FIFO gets the end of the file when a writer comes and goes. With no reader, this fails. */
function releaseReader(path: RawPath): void {
  if (!tryOrUndefined(() => statSync(toBytes(path)).isFIFO())) knownFifos.delete(path);
  else tryOrUndefined(() => closeSync(openSync(toBytes(path), constants.O_WRONLY | constants.O_NONBLOCK)));
}
