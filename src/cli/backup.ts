// The bodies of `backup`, `restore` and `mark-restored`. They open the store, so they load on demand.

import { existsSync } from "node:fs";
import { configFromEnvironment } from "../config/runner-config.js";
import { backUp } from "../control/backup/back-up.js";
import { restore } from "../control/backup/restore.js";
import { HoldfastError, invalidRequest } from "../domain/errors.js";
import { formatCount } from "../domain/text.js";
import { visibleLine } from "../domain/visible.js";
import { findRunningServers, findRunningStack } from "../local/records.js";
import { openStore } from "../store/open.js";
import { markRestored, type RestoreOutcome } from "../store/restore.js";
import type { JsonOptions } from "./options.js";
import { note, print, printJson } from "./terminal/print.js";

export async function backup(directory: string, options: JsonOptions & { withKey?: boolean }): Promise<void> {
  const config = configFromEnvironment(process.env);
  const secretKey = process.env.HOLDFAST_SECRET_KEY;
  const record = await backUp(config, directory, { withKey: options.withKey, secretKey });
  if (options.json) return printJson(record);
  const megabytes = (record.bytes / 1e6).toFixed(1);
  print(`Backed up ${formatCount(record.sessions, "session")} to ${visibleLine(directory)} (${megabytes} MB).`);
  const [first] = record.unreadable;
  if (first)
    note(
      `Left out ${formatCount(record.unreadable.length, "unreadable path")}, such as ${visibleLine(first)}; backup.json lists them.`,
    );
  const key = secretKey ? "HOLDFAST_SECRET_KEY" : visibleLine(`${config.home}/secret.key`);
  note(
    record.includes_key
      ? "The backup holds the key to its secrets; guard it as you would them."
      : `The key to stored secrets is not in the backup; keep ${key} somewhere else.`,
  );
}

export async function restoreHome(
  directory: string,
  options: JsonOptions & { withoutSecrets?: boolean },
): Promise<void> {
  const config = configFromEnvironment(process.env);
  checkStopped(config.home);
  const secretKey = process.env.HOLDFAST_SECRET_KEY;
  const restored = await restore(config, directory, { withoutSecrets: options.withoutSecrets, secretKey });
  if (options.json) return printJson(restored);
  print(
    `Restored ${formatCount(restored.sessions, "session")} as of ${restored.taken_at}. Go on with: holdfast approvals`,
  );
  const { instances, schedules, executions } = restored.dropped_secrets;
  if (instances.length > 0) note(`Without the old key, these lost their secrets: ${instances.join(", ")}.`);
  if (schedules.length + executions.length > 0) {
    note(
      `Without the old key, these use the worker's provider key and PATH: ${[...schedules, ...executions].join(", ")}.`,
    );
  }
  printRestoreAdvice(restored);
}

export async function markStoreRestored(options: JsonOptions & { takenAt?: string }): Promise<void> {
  const takenAt = options.takenAt === undefined ? null : parsePastTime(options.takenAt);
  const config = configFromEnvironment(process.env);
  checkStopped(config.home);
  // A new, empty store would be marked without complaint, and the restored one left as it is.
  if (config.databaseUrl.startsWith("sqlite:") && !existsSync(config.databaseUrl.slice("sqlite:".length))) {
    throw new HoldfastError(
      "not_found",
      "There is no store here; set HOLDFAST_DATABASE_URL or HOLDFAST_HOME to the restored one.",
    );
  }
  const store = await openStore({ ...config, environment: process.env, toMarkRestored: true });
  const outcome = await store.write((tx) => markRestored(tx, takenAt)).finally(() => store.close());
  if (options.json) return printJson(outcome);
  const which = config.databaseUrl.startsWith("sqlite:") ? `SQLite store in ${config.home}` : "Postgres store";
  print(`The ${which} is marked as restored. Control planes and workers may start now.`);
  printRestoreAdvice(outcome);
}

function checkStopped(home: string): void {
  if (!findRunningStack(home) && findRunningServers(home).length === 0) return;
  throw new HoldfastError("conflict", `Holdfast is running on ${home}; stop it first, as with \`holdfast down\`.`);
}

function printRestoreAdvice({ open_executions: open }: RestoreOutcome): void {
  if (open.length > 0) {
    const executions = formatCount(open.length, "open execution");
    note(`${executions} may have gone on after the backup, so whatever could have run is put to a person.`);
  }
  note("Tokens and rules that were revoked after the backup are valid again; revoke them once more.");
}

function parsePastTime(text: string): string {
  if (/^\d{4}-\d\d-\d\d/.test(text) && Date.parse(text) <= Date.now()) return new Date(text).toISOString();
  throw invalidRequest("--taken-at takes a time in the past, such as 2026-01-31T09:00Z.");
}
