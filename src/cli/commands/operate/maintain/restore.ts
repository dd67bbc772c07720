import { existsSync } from "node:fs";
import { configFromEnvironment } from "../../../../config/from-environment.js";
import { restore } from "../../../../control/backup/restore.js";
import { HoldfastError } from "../../../../domain/errors.js";
import { counted } from "../../../../domain/text.js";
import { runningServersOf, runningStackOf } from "../../../../local/records.js";
import { markRewound, type Rewind } from "../../../../store/rewind.js";
import { openStore } from "../../../../store/store.js";
import type { Reporting } from "../../../options.js";
import { note, print, printJson } from "../../../terminal/print.js";

function checkStopped(home: string): void {
  if (!runningStackOf(home) && runningServersOf(home).length === 0) return;
  throw new HoldfastError("conflict", `Holdfast is running on ${home}; stop it first, as with \`holdfast down\`.`);
}

function advise({ open_executions: open }: Rewind): void {
  if (open.length > 0) {
    const executions = counted(open.length, "open execution");
    note(`${executions} may have gone on after the backup, so whatever could have run is put to a person.`);
  }
  note("Tokens and rules that were revoked after the backup are valid again; revoke them once more.");
}

export async function restoreHome(directory: string, options: Reporting & { withoutSecrets?: boolean }): Promise<void> {
  const config = configFromEnvironment(process.env);
  checkStopped(config.home);
  const secretKey = process.env.HOLDFAST_SECRET_KEY;
  const restored = await restore(config, directory, { withoutSecrets: options.withoutSecrets, secretKey });
  if (options.json) return printJson(restored);
  print(`Restored ${counted(restored.sessions, "session")} as of ${restored.taken_at}. Go on with: holdfast approvals`);
  const { instances, schedules, executions } = restored.dropped_secrets;
  if (instances.length > 0) note(`Without the old key, these lost their secrets: ${instances.join(", ")}.`);
  if (schedules.length + executions.length > 0) {
    note(
      `Without the old key, these use the worker's provider key and PATH: ${[...schedules, ...executions].join(", ")}.`,
    );
  }
  advise(restored);
}

function timeOf(text: string): string {
  if (/^\d{4}-\d\d-\d\d/.test(text) && Date.parse(text) <= Date.now()) return new Date(text).toISOString();
  throw new HoldfastError("invalid_request", "--taken-at takes a time in the past, such as 2026-01-31T09:00Z.");
}

export async function markRestored(options: Reporting & { takenAt?: string }): Promise<void> {
  const takenAt = options.takenAt === undefined ? null : timeOf(options.takenAt);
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
  const rewind = await store.write((tx) => markRewound(tx, takenAt)).finally(() => store.close());
  if (options.json) return printJson(rewind);
  const which = config.databaseUrl.startsWith("sqlite:") ? `SQLite store in ${config.home}` : "Postgres store";
  print(`The ${which} is marked as restored. Control planes and workers may start now.`);
  advise(rewind);
}
