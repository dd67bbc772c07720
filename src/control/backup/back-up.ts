// Copies a home that may be in use. The journal and every conversation come out as they stood at one instant.
import { existsSync } from "node:fs";
import { chmod, copyFile, mkdir } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";
import { engineDirectory, managedWorkspacePath, sessionDirectory } from "../../config/home.js";
import type { RunnerConfig } from "../../config/runner-config.js";
import { HoldfastError, systemErrorCode } from "../../domain/errors.js";
import { pathWithin } from "../../domain/paths.js";
import { isEngineDatabaseFile, listEngineDatabases } from "../../harness/stored-state.js";
import { copyTree, listDirectory, measureTree, pathExists, removeTree, syncFileSystem } from "../../os/file-tree.js";
import { createFileSynced } from "../../os/files.js";
import { type FrozenFile, freezeSqliteFile, openStoreFile } from "../../store/backup.js";
import {
  BACKUP_FORMAT,
  type BackupRecord,
  backupPaths,
  HOME_FILES,
  KEY_FILE,
  readKey,
  requireSqlitePath,
} from "./layout.js";

interface BackupOptions {
  withKey?: boolean;
  /** `HOLDFAST_SECRET_KEY`, which outranks the home's key. */
  secretKey?: string;
}

/** Claims and networks name processes of this machine, and a restore puts every open call to a person anyway. */
const UNWANTED_OF_SESSION = /^(commands|fences|network|tmp)$/;
const UNWANTED_OF_LEDGER = /^(scratch|cache\/.*|objects\/(.*\/)?tmp_.*)$/;
const MAX_LEDGER_ATTEMPTS = 5;

export async function backUp(config: RunnerConfig, target: string, options: BackupOptions = {}): Promise<BackupRecord> {
  const storePath = requireSqlitePath(config);
  const dir = resolve(target);
  await checkPlaces(config, storePath, dir);
  const paths = backupPaths(dir);
  await mkdir(dir, { recursive: true });
  await chmod(dir, 0o700);
  try {
    await mkdir(paths.home);
    const { takenAt, sessions, unreadable } = await copyStoreAndSessions(config, storePath, dir);
    // These only grow, so a later copy has all that the store names.
    await copyLedgers(config.home, paths.home);
    for (const name of ["blobs", "plugins"]) await copyTree(join(config.home, name), join(paths.home, name));
    for (const name of HOME_FILES.filter((file) => existsSync(join(config.home, file)))) {
      await mkdir(dirname(join(paths.home, name)), { recursive: true });
      await copyFile(join(config.home, name), join(paths.home, name));
    }
    const key = options.withKey && (options.secretKey || (await readKey(join(config.home, KEY_FILE))));
    if (key) await createFileSynced(paths.key, `${key}\n`, { mode: 0o600 });

    const contents = { sessions, ...(await measureTree(dir)), includes_key: Boolean(key), unreadable };
    const record = { format: BACKUP_FORMAT, taken_at: takenAt, ...contents };
    await syncFileSystem(dir);
    await createFileSynced(paths.record, `${JSON.stringify(record, null, 2)}\n`);
    return record;
  } catch (error) {
    for (const path of Object.values(paths)) await removeTree(path);
    throw error;
  }
}

async function checkPlaces({ home, workspaceRootDir }: RunnerConfig, storePath: string, dir: string): Promise<void> {
  if (!(await pathExists(storePath))) {
    throw new HoldfastError("not_found", `There is no store at ${storePath} to back up; check HOLDFAST_HOME.`);
  }
  if ([home, workspaceRootDir].some((source) => pathWithin(source, dir) !== undefined)) {
    throw new HoldfastError("invalid_request", `${dir} is part of what is backed up; name a directory elsewhere.`);
  }
  if (await pathExists(dir)) {
    if ((await pathExists(`${dir}/.`)) && (await listDirectory(dir)).length === 0) return;
    throw new HoldfastError("invalid_request", `${dir} is in use; name a new or empty directory.`);
  }
}

/** Idle sessions are copied at leisure. Writers wait only while the store and the other sessions are frozen. */
async function copyStoreAndSessions(config: RunnerConfig, storePath: string, dir: string) {
  const live = openStoreFile(storePath);
  const opened: { close(): void }[] = [live];
  const closeLater = <Opened extends FrozenFile>(file: Opened): Opened => {
    opened.push(file);
    return file;
  };
  const freezeEngine = (id: string): FrozenFile[] =>
    listEngineDatabases(engineDirectory(config.home, id)).map((path) => closeLater(freezeSqliteFile(path)));
  try {
    const before = live.readLeases();
    const unreadable = new Map<string, string[]>();
    for (const [id, lease] of before)
      if (lease !== null) unreadable.set(id, await copySession(config, dir, id, freezeEngine(id)));

    const { takenAt, store, engines } = live.withWritersHeld(() => {
      const takenAt = new Date().toISOString();
      const store = closeLater(live.freeze());
      const moved = [...store.leases].filter(([id, lease]) => lease === null || lease !== before.get(id));
      return { takenAt, store, engines: moved.map(([id]) => [id, freezeEngine(id)] as const) };
    });

    await store.copyTo(backupPaths(dir).store);
    store.close();
    for (const [id, databases] of engines) unreadable.set(id, await copySession(config, dir, id, databases));
    return { takenAt, sessions: store.leases.size, unreadable: [...unreadable.values()].flat() };
  } catch (error) {
    if (!systemErrorCode(error)?.startsWith("SQLITE_BUSY")) throw error;
    const message = "Another process has held a write lock for a minute; thaw it or end it, then back up again.";
    throw new HoldfastError("store_busy", message, { cause: error });
  } finally {
    for (const file of opened) file.close();
  }
}

/** Returns the paths in its workspace that could not be read. */
async function copySession(config: RunnerConfig, dir: string, id: string, databases: FrozenFile[]) {
  const paths = backupPaths(dir);
  const [sessionCopy, workspaceCopy] = [sessionDirectory(paths.home, id), join(paths.workspaces, id)];
  for (const earlier of [sessionCopy, workspaceCopy]) await removeTree(earlier);
  const sessionDir = sessionDirectory(config.home, id);
  const engineDir = engineDirectory(config.home, id);
  const skip = (path: string) =>
    UNWANTED_OF_SESSION.test(path) || isEngineDatabaseFile(engineDir, join(sessionDir, path));
  await copyTree(sessionDir, sessionCopy, { skip });
  for (const file of databases) {
    await file.copyTo(join(paths.home, relative(config.home, file.path)));
    file.close();
  }
  // A command can take the right to read from a file, and one session must not stop the backups of all.
  const workspace = managedWorkspacePath(config.workspaceRootDir, id);
  const unreadable: string[] = [];
  await copyTree(workspace, workspaceCopy, { onUnreadable: (path) => unreadable.push(join(workspace, path)) });
  return unreadable;
}

async function copyLedgers(home: string, homeCopy: string): Promise<void> {
  const skip = (path: string): boolean => UNWANTED_OF_LEDGER.test(path);
  for (const name of (await listDirectory(join(home, "ledgers"))).filter((entry) => /^[0-9a-f]+$/.test(entry))) {
    const [ledger, copy] = [join(home, "ledgers", name), join(homeCopy, "ledgers", name)];
    // Deleting a session repacks its ledger, which moves objects to where the copy may already have been.
    for (let attempt = 1; !(await copyTree(ledger, copy, { skip })); attempt++) {
      await removeTree(copy);
      if (!(await pathExists(ledger))) break;
      if (attempt === MAX_LEDGER_ATTEMPTS)
        throw new HoldfastError("store_busy", `${ledger} keeps being repacked; back up again once that has ended.`);
    }
  }
}
