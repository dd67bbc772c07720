import { configFromEnvironment } from "../../../../config/from-environment.js";
import { backUp } from "../../../../control/backup/back-up.js";
import { counted } from "../../../../domain/text.js";
import { visibleLine } from "../../../../domain/visible.js";
import type { Reporting } from "../../../options.js";
import { note, print, printJson } from "../../../terminal/print.js";

export async function backup(directory: string, options: Reporting & { withKey?: boolean }): Promise<void> {
  const config = configFromEnvironment(process.env);
  const secretKey = process.env.HOLDFAST_SECRET_KEY;
  const record = await backUp(config, directory, { withKey: options.withKey, secretKey });
  if (options.json) return printJson(record);
  const megabytes = (record.bytes / 1e6).toFixed(1);
  print(`Backed up ${counted(record.sessions, "session")} to ${visibleLine(directory)} (${megabytes} MB).`);
  const [first] = record.unreadable;
  if (first)
    note(
      `Left out ${counted(record.unreadable.length, "unreadable path")}, such as ${visibleLine(first)}; backup.json lists them.`,
    );
  const key = secretKey ? "HOLDFAST_SECRET_KEY" : visibleLine(`${config.home}/secret.key`);
  note(
    record.includes_key
      ? "The backup holds the key to its secrets; guard it as you would them."
      : `The key to stored secrets is not in the backup; keep ${key} somewhere else.`,
  );
}
