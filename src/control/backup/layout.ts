// What a backup is made of. Later releases must go on reading this: add, and change nothing.

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import type { RunnerConfig } from "../../config/runner-config.js";
import { HoldfastError } from "../../domain/errors.js";
import { ignoreMissing } from "../../os/files.js";

export const BACKUP_FORMAT = 1;
export const KEY_FILE = "secret.key";

/** Files of the home that come back with it. The owner's token is not among them. */
export const HOME_FILES = [
  "policy.yaml",
  "prices.yaml",
  "config.yaml",
  "config.yml",
  "config.json",
  "host-id",
  "local/task-queue",
];

export const backupPaths = (dir: string) => ({
  /** Written last, so its presence says that the rest is whole. */
  record: join(dir, "backup.json"),
  // Not the name that it has in a home: a backup must not start as one, since nothing would mark it as restored.
  store: join(dir, "store.db"),
  key: join(dir, KEY_FILE),
  home: join(dir, "home"),
  workspaces: join(dir, "workspaces"),
});

export const backupRecordSchema = z.object({
  format: z.int(),
  taken_at: z.iso.datetime(),
  sessions: z.int(),
  files: z.int(),
  bytes: z.int(),
  includes_key: z.boolean(),
  /** What was left out of managed workspaces for lack of the right to read it. */
  unreadable: z.array(z.string()),
});

export type BackupRecord = z.infer<typeof backupRecordSchema>;

export function requireSqlitePath({ databaseUrl }: RunnerConfig): string {
  if (databaseUrl.startsWith("sqlite:")) return databaseUrl.slice("sqlite:".length);
  const message =
    "This store is in Postgres; back it up with pg_dump, and after pg_restore run `holdfast mark-restored`.";
  throw new HoldfastError("invalid_config", message);
}

export const readKey = async (path: string): Promise<string | undefined> =>
  (await readFile(path, "utf8").catch(ignoreMissing))?.trim();
