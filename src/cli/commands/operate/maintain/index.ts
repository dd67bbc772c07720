import type { Command } from "commander";
import { JSON_OPTION } from "../../../options.js";

export function register(program: Command): void {
  program
    .command("delete")
    .description("delete a session with all that Holdfast keeps of it")
    .argument("<session>", "a session, or one of its executions; your own directory is never touched")
    .action(async (id) => (await import("./delete.js")).deleteSession(id));
  program
    .command("backup")
    .description("copy the home's store, conversations and workspaces, also while they are in use")
    .argument("<directory>", "a new or empty directory")
    .option("--with-key", "include the key that encrypts secrets, so that the backup alone reveals them")
    .option(...JSON_OPTION)
    .action(async (directory, options) => (await import("./backup.js")).backup(directory, options));
  program
    .command("restore")
    .description("fill an empty home from a backup")
    .argument("<directory>", "what holdfast backup made")
    .option("--without-secrets", "drop the stored secrets whose key is lost")
    .option(...JSON_OPTION)
    .action(async (directory, options) => (await import("./restore.js")).restoreHome(directory, options));
  program
    .command("mark-restored")
    .description("after restoring the store by other means, put what may have run since to a person")
    .option("--taken-at <time>", "when the backup was taken, such as 2026-01-31T09:00Z; approvers are shown it")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./restore.js")).markRestored(options));
}
