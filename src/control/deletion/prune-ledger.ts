// Frees the snapshots of deleted sessions. Other sessions may share the ledger, and may take a snapshot at any time,
// so what they need is packed first, and the old objects go only at a moment when none of them is at work.
import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, renameSync } from "node:fs";
import { basename, join } from "node:path";
import { removeTree } from "../../os/file-tree.js";
import { listRecordedSnapshots } from "../../store/review.js";
import type { Reader, Store } from "../../store/store.js";
import { holdTurnsBack, listBusyWorkspaceDirs } from "../../store/workspaces.js";
import { ISOLATED_GIT_ENV, runGit } from "../../workspace/git.js";
import { openObjectStore } from "../../workspace/object-store.js";

interface Pruning {
  home: string;
  dir: string;
  /** The directory that it records, if a session still works there. */
  workspaceDir: string | undefined;
  /** The deleted sessions that have pins here. */
  sessionIds: string[];
}

/** A scratch directory older than this was left by a process that died. */
const LONGEST_SCRATCH_MS = 15 * 60_000;

const listNames = (dir: string): string[] => (existsSync(dir) ? readdirSync(dir).sort() : []);

/** False if the ledger is in use, so that it must be tried again. The pins go last, and so mark unfinished work. */
export async function pruneLedger(store: Store, pruning: Pruning): Promise<boolean> {
  const { dir, workspaceDir, sessionIds } = pruning;
  if (await isInUse(store, pruning)) return false;
  const pins = livePins(pruning);
  const old = objectFiles(dir);
  // Pins are not synced to disk, so a power cut can lose one that a record relies on.
  const needed = [...pins.map((pin) => basename(pin)), ...(await listRecordedSnapshots(store, workspaceDir))];
  const pack = needed.length > 0 ? await writePack(dir, needed) : undefined;

  const trash = join(dir, "trash");
  const isDone = await store.write(
    async (tx) => {
      await holdTurnsBack(tx, workspaceDir);
      const isAsPacked =
        !(await isInUse(tx, pruning)) &&
        livePins(pruning).join() === pins.join() &&
        (!pack || existsSync(join(dir, `${pack}.idx`)));
      if (!isAsPacked) return false;
      mkdirSync(trash, { recursive: true });
      // The scan cache names objects, so it goes before any of them.
      const doomed = [...listNames(join(dir, "cache")).map((name) => join("cache", name)), ...old];
      for (const path of doomed.filter((it) => !(pack && it.startsWith(pack)) && existsSync(join(dir, it)))) {
        renameSync(join(dir, path), join(trash, randomUUID()));
      }
      if (!pack) renameSync(dir, `${dir}.deleted-${randomUUID()}`);
      return true;
    },
    { synced: false },
  );
  if (!isDone) return false;
  await removeTree(trash);
  for (const id of sessionIds) for (const marks of ["shared", "pins"]) await removeTree(join(dir, marks, id));
  return true;
}

async function isInUse(reader: Reader, { home, dir }: Pruning): Promise<boolean> {
  const open = await listBusyWorkspaceDirs(reader);
  const isHere = (it: string): boolean => openObjectStore(home, it).dir === dir;
  const isFresh = (name: string): boolean => Number.parseInt(name, 10) > Date.now() - LONGEST_SCRATCH_MS;
  return open.some(isHere) || listNames(join(dir, "scratch")).some(isFresh);
}

function livePins({ dir, sessionIds }: Pruning): string[] {
  const live = listNames(join(dir, "pins")).filter((id) => !sessionIds.includes(id));
  return live.flatMap((id) => listNames(join(dir, "pins", id)).map((snapshot) => join(id, snapshot)));
}

function objectFiles(dir: string): string[] {
  const packs = listNames(join(dir, "objects", "pack")).map((name) => join("objects", "pack", name));
  const loose = listNames(join(dir, "objects")).filter((name) => name !== "pack" && name !== "info");
  return [...packs, ...loose.map((name) => join("objects", name))];
}

/** Writes one pack with all that the snapshots hold, and returns its relative path without an ending. */
async function writePack(dir: string, snapshots: string[]): Promise<string> {
  const git = async (args: string[], ids: string[]): Promise<string> => {
    const input = [Buffer.from(ids.map((id) => `${id}\n`).join(""))];
    return (await runGit(args, { cwd: dir, environment: { ...ISOLATED_GIT_ENV, GIT_DIR: dir }, input }))
      .toString()
      .trim();
  };
  const present = (await git(["cat-file", "--batch-check"], [...new Set(snapshots)])).match(/^\w+(?= tree )/gm) ?? [];
  const stem = join("objects", "pack", "pack");
  mkdirSync(join(dir, "objects", "pack"), { recursive: true });
  const args = ["-c", "core.fsync=all", "pack-objects", "--revs", "--quiet", "--window=0", stem];
  return `${stem}-${await git(args, present)}`;
}
