// Frees the snapshots of deleted sessions. Other sessions may share the ledger, and may take a snapshot at any time,
// so what they need is packed first, and the old objects go only at a moment when none of them is at work.
import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, renameSync } from "node:fs";
import { basename, join } from "node:path";
import { sql } from "kysely";
import { listDirectory as namesIn, removeTree } from "../../os/file-tree.js";
import type { Queries } from "../../store/database.js";
import type { Store, Transaction } from "../../store/store.js";
import { ISOLATED_GIT_ENV as ISOLATED, runGit } from "../../workspace/git.js";
import { openObjectStore as objectStoreOf } from "../../workspace/object-store.js";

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

const list = (dir: string): string[] => (existsSync(dir) ? readdirSync(dir).sort() : []);

/** False if the ledger is in use, so that it must be tried again. The pins go last, and so mark unfinished work. */
export async function pruneLedger(store: Store, pruning: Pruning): Promise<boolean> {
  const { dir, workspaceDir, sessionIds } = pruning;
  if (await isInUse(store.db, pruning)) return false;
  const pins = livePins(pruning);
  const old = objectFiles(dir);
  const needed = [...pins.map((pin) => basename(pin)), ...(await snapshotsOnRecord(store.db, workspaceDir))];
  const pack = needed.length > 0 ? await packOf(dir, needed) : undefined;

  const trash = join(dir, "trash");
  const isDone = await store.write(
    async (tx) => {
      await holdTurnsBack(tx, workspaceDir);
      const isAsPacked =
        !(await isInUse(tx.db, pruning)) &&
        livePins(pruning).join() === pins.join() &&
        (!pack || existsSync(join(dir, `${pack}.idx`)));
      if (!isAsPacked) return false;
      mkdirSync(trash, { recursive: true });
      // The scan cache names objects, so it goes before any of them.
      const doomed = [...list(join(dir, "cache")).map((name) => join("cache", name)), ...old];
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

/** The workspaces that sessions have, by the directories of their ledgers. */
export async function workspacesByLedger(db: Queries, home: string): Promise<Map<string, string>> {
  const rows = await db.selectFrom("sessions").select("workspaceDir").distinct().execute();
  return new Map(rows.flatMap(({ workspaceDir: it }) => (it === null ? [] : [[objectStoreOf(home, it).dir, it]])));
}

/** SQLite's write lock does this by itself. */
async function holdTurnsBack({ db, dialect }: Transaction, workspaceDir: string | undefined): Promise<void> {
  if (dialect !== "postgres") return;
  const sessions = db
    .selectFrom("sessions")
    .select("id")
    .where("workspaceDir", "=", workspaceDir ?? "");
  await sessions.orderBy("id").forUpdate().execute();
  await sql`lock table workspace_locks in exclusive mode`.execute(db);
}

async function isInUse(db: Queries, { home, dir }: Pruning): Promise<boolean> {
  const open = await db
    .selectFrom("executions")
    .innerJoin("sessions", "sessions.id", "executions.sessionId")
    .select("workspaceDir")
    .where("turnOpen", "=", true)
    .execute();
  const isHere = ({ workspaceDir: it }: (typeof open)[number]): boolean =>
    it !== null && objectStoreOf(home, it).dir === dir;
  const isFresh = (name: string): boolean => Number.parseInt(name, 10) > Date.now() - LONGEST_SCRATCH_MS;
  return open.some(isHere) || list(join(dir, "scratch")).some(isFresh);
}

function livePins({ dir, sessionIds }: Pruning): string[] {
  const live = list(join(dir, "pins")).filter((id) => !sessionIds.includes(id));
  return live.flatMap((id) => list(join(dir, "pins", id)).map((snapshot) => join(id, snapshot)));
}

/** Pins are not synced to disk, so a power cut can lose one that a record relies on. */
async function snapshotsOnRecord(db: Queries, workspaceDir: string | undefined): Promise<string[]> {
  const spans = await db
    .selectFrom("spans")
    .innerJoin("sessions", "sessions.id", "spans.sessionId")
    .select(["snapshotBefore", "snapshotAfter"])
    .where("workspaceDir", "=", workspaceDir ?? "")
    .execute();
  return spans.flatMap(({ snapshotBefore, snapshotAfter }) => [snapshotBefore, snapshotAfter ?? snapshotBefore]);
}

function objectFiles(dir: string): string[] {
  const packs = list(join(dir, "objects", "pack")).map((name) => join("objects", "pack", name));
  const loose = list(join(dir, "objects")).filter((name) => name !== "pack" && name !== "info");
  return [...packs, ...loose.map((name) => join("objects", name))];
}

/** Writes one pack with all that the snapshots hold, and returns its relative path without an ending. */
async function packOf(dir: string, snapshots: string[]): Promise<string> {
  const git = async (args: string[], ids: string[]): Promise<string> => {
    const input = [Buffer.from(ids.map((id) => `${id}\n`).join(""))];
    return (await runGit(args, { cwd: dir, environment: { ...ISOLATED, GIT_DIR: dir }, input })).toString().trim();
  };
  const present = (await git(["cat-file", "--batch-check"], [...new Set(snapshots)])).match(/^\w+(?= tree )/gm) ?? [];
  const stem = join("objects", "pack", "pack");
  mkdirSync(join(dir, "objects", "pack"), { recursive: true });
  const args = ["-c", "core.fsync=all", "pack-objects", "--revs", "--quiet", "--window=0", stem];
  return `${stem}-${await git(args, present)}`;
}

/** Ledgers that were taken out of use whole. */
export async function removeDeletedLedgers(home: string): Promise<void> {
  const names = (await namesIn(join(home, "ledgers"))).filter((name) => name.includes(".deleted-"));
  for (const name of names) await removeTree(join(home, "ledgers", name));
}
