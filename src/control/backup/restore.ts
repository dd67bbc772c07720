// Fills an empty home from a backup. The store takes its name last, so nothing opens it before it is marked as restored.
import { randomBytes } from "node:crypto";
import { chmod, copyFile, mkdir, readFile, realpath, rename, rm } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { managedWorkspacePath } from "../../config/home.js";
import type { RunnerConfig } from "../../config/runner-config.js";
import { HoldfastError } from "../../domain/errors.js";
import { tryParseJson } from "../../domain/json.js";
import { copyTree, listDirectory, measureTree, pathExists, removeTree, syncFileSystem } from "../../os/file-tree.js";
import { ignoreMissing, readOrCreateValue, syncDirectory, tryOrUndefined } from "../../os/files.js";
import { adviseOnMissingPath } from "../../os/near-path.js";
import { addNote } from "../../store/notes.js";
import { openStore } from "../../store/open.js";
import {
  type EncryptedValues,
  eraseEncryptedValues,
  listEncryptedValues,
  markRestored,
  type RestoreOutcome,
} from "../../store/restore.js";
import { listSessions, updateSession } from "../../store/sessions.js";
import type { Store } from "../../store/store.js";
import { openObjectStore } from "../../workspace/object-store.js";
import {
  BACKUP_FORMAT,
  type BackupRecord,
  backupPaths,
  backupRecordSchema,
  HOME_FILES,
  KEY_FILE,
  readKey,
  requireSqlitePath,
} from "./layout.js";

interface RestoreOptions {
  /** Go on although stored secrets cannot be decrypted, and drop them. */
  withoutSecrets?: boolean;
  secretKey?: string;
}

export interface Restored extends RestoreOutcome {
  taken_at: string;
  sessions: number;
  /** The ids of the records whose encrypted values the key at hand does not open. */
  dropped_secrets: Record<"instances" | "schedules" | "executions", string[]>;
}

const DATA_DIRS = ["sessions", "ledgers", "blobs"];

export async function restore(config: RunnerConfig, source: string, options: RestoreOptions = {}): Promise<Restored> {
  const { home } = config;
  const storePath = requireSqlitePath(config);
  const paths = backupPaths(resolve(source));
  const { taken_at, sessions } = await readRecord(resolve(source));
  const staged = `${storePath}.restoring`;
  const isRetry = await pathExists(staged);
  for (const path of [storePath, `${storePath}-wal`, ...(isRetry ? [] : DATA_DIRS.map((it) => join(home, it)))]) {
    if (!(await pathExists(path))) continue;
    const message = `${path} exists, and a restore overwrites nothing; run \`holdfast down\` and move ${home} away, or set HOLDFAST_HOME to a new directory.`;
    throw new HoldfastError("conflict", message);
  }

  for (const dir of [home, dirname(storePath)]) await mkdir(dir, { recursive: true, mode: 0o700 });
  for (const name of DATA_DIRS) await removeTree(join(home, name));
  for (const ending of ["-wal", "-shm"]) await rm(staged + ending, { force: true });
  await copyFile(paths.store, staged);
  await chmod(staged, 0o600);
  const secretKey =
    options.secretKey ||
    (await readKey(join(home, KEY_FILE))) ||
    (await readKey(paths.key)) ||
    randomBytes(32).toString("base64url");

  const store = await openStore({ home, databaseUrl: `sqlite:${staged}`, secretKey });
  let restored: Restored;
  try {
    const dropped_secrets = await dropUnreadableSecrets(store, options.withoutSecrets ?? false);
    await copyHome(paths.home, home);
    await placeWorkspaces(store, config, paths.workspaces);
    restored = { taken_at, sessions, dropped_secrets, ...(await store.write((tx) => markRestored(tx, taken_at))) };
  } finally {
    await store.close();
  }
  if (!options.secretKey) readOrCreateValue(join(home, KEY_FILE), () => secretKey);
  for (const dir of [home, config.workspaceRootDir]) if (await pathExists(dir)) await syncFileSystem(dir);
  await rename(staged, storePath);
  await syncDirectory(dirname(storePath));
  return restored;
}

async function readRecord(dir: string): Promise<BackupRecord> {
  const refuse = (problem: string) => new HoldfastError("invalid_request", `${dir} ${problem}.`);
  const text = (await readFile(backupPaths(dir).record, "utf8").catch(ignoreMissing)) ?? "";
  const record = backupRecordSchema.safeParse(tryParseJson(text)).data;
  if (!record) {
    const advice = await adviseOnMissingPath(dir, "name a directory that `holdfast backup` made.");
    throw new HoldfastError("invalid_request", `${dir} is not a finished backup; ${advice}`);
  }
  if (record.format > BACKUP_FORMAT) {
    throw new HoldfastError("store_too_new", `${dir} was made by a newer Holdfast; upgrade, then restore it.`);
  }
  const { files, bytes } = await measureTree(dir);
  if (files - 1 < record.files || bytes - Buffer.byteLength(text) < record.bytes) {
    throw refuse(`lacks part of its ${record.files} files and ${record.bytes} bytes; copy the backup again, whole`);
  }
  return record;
}

/** Settings that the operator has already put into the new home stay. */
async function copyHome(from: string, home: string): Promise<void> {
  for (const name of DATA_DIRS) await copyTree(join(from, name), join(home, name));
  const hasConfig = (await listDirectory(home)).some((name) => name.startsWith("config."));
  for (const name of [...HOME_FILES, "plugins"]) {
    const [original, path] = [join(from, name), join(home, name)];
    // Without its id, the home would count as another host than the one that holds its sessions.
    const stays = name.startsWith("config.") ? hasConfig : name !== "host-id" && (await pathExists(path));
    if (stays || !(await pathExists(original))) continue;
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await copyIntoPlace(original, path);
  }
}

/** A managed workspace's path changes with the home, and the path names its ledger. */
async function placeWorkspaces(store: Store, { home, workspaceRootDir }: RunnerConfig, from: string): Promise<void> {
  for (const session of await listSessions(store)) {
    const { id, workspace, workspaceDir: oldDir } = session;
    if (workspace.kind !== "managed" || oldDir === null) continue;
    const place = managedWorkspacePath(workspaceRootDir, id);
    // One that outlived the home, on a disk of its own, is newer than the backup's.
    if (!(await pathExists(place)) && (await pathExists(join(from, id)))) await copyIntoPlace(join(from, id), place);
    const workspaceDir = (await realpath(place).catch(ignoreMissing)) ?? place;
    if (workspaceDir === oldDir) continue;
    await rename(openObjectStore(home, oldDir).dir, openObjectStore(home, workspaceDir).dir).catch(ignoreMissing);
    await store.write(
      async (tx) => {
        await updateSession(tx, id, { workspaceDir });
        await addNote(tx, { sessionId: id, executionId: null, text: `The workspace has moved to ${workspaceDir}.` });
      },
      { synced: false },
    );
  }
}

async function copyIntoPlace(from: string, path: string): Promise<void> {
  await removeTree(`${path}.restoring`);
  await copyTree(from, `${path}.restoring`);
  await rename(`${path}.restoring`, path);
}

/**
 * An execution holds only a copy of its shell's variables, and can go on with the worker's.
 * What instances and schedules hold was stored on purpose, so dropping that takes the operator's word.
 */
function dropUnreadableSecrets({ write, vault }: Store, mayDropStored: boolean) {
  const unreadable = (records: EncryptedValues[]): string[] =>
    records.flatMap(({ id, encrypted }) => (tryOrUndefined(() => vault.decrypt(encrypted, id)) ? [] : id));
  return write(async (tx) => {
    const stored = await listEncryptedValues(tx);
    const instances = unreadable(stored.instances);
    const schedules = unreadable(stored.schedules);
    const executions = unreadable(stored.executions);
    if (instances.length + schedules.length > 0 && !mayDropStored) {
      const message =
        "The backup's secrets need the key that encrypted them; copy the old secret.key into the home, set HOLDFAST_SECRET_KEY, or drop them with --without-secrets.";
      throw new HoldfastError("missing_secret", message);
    }
    await eraseEncryptedValues(tx, { instances, schedules, executions });
    return { instances, schedules, executions };
  });
}
