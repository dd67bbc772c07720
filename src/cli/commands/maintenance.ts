import type { Command } from "commander";
import { formatCount, shortId } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { openClient } from "../control-plane.js";
import { addCommand, JSON_OPTION, type JsonOptions, wholeNumber } from "../options.js";
import { note, print, printReply } from "../terminal/print.js";

export function addMaintenanceCommands(program: Command): void {
  addCommand(program, "delete", "delete a session with all that Holdfast keeps of it")
    .argument("<session>", "a session, or one of its executions; your own directory is never touched")
    .option("--force", "also if its worktree holds work that has not been applied")
    .action(deleteSession);
  addCommand(program, "backup", "copy the home's store, conversations and workspaces, also while they are in use")
    .argument("<directory>", "a new or empty directory")
    .option("--with-key", "include the key that encrypts secrets, so that the backup alone reveals them")
    .option(...JSON_OPTION)
    .action(async (directory, options) => (await import("../backup.js")).backup(directory, options));
  addCommand(program, "restore", "fill an empty home from a backup")
    .argument("<directory>", "what holdfast backup made")
    .option("--without-secrets", "drop the stored secrets whose key is lost")
    .option(...JSON_OPTION)
    .action(async (directory, options) => (await import("../backup.js")).restoreHome(directory, options));
  program
    .command("mark-restored")
    .description("after restoring the store by other means, put what may have run since to a person")
    .option("--taken-at <time>", "when the backup was taken, such as 2026-01-31T09:00Z; approvers are shown it")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("../backup.js")).markStoreRestored(options));
  addCommand(program, "plugins", "list the harnesses and their activities, and say why any cannot be used")
    .option("--check", "also load and boot each one; exit with 1 if a plugin or a required harness cannot be used")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("../diagnostics/plugins.js")).listPlugins(options));
  addCommand(program, "drain", "send a host's sessions to other hosts, and wait until no command runs there")
    .argument("[host]", "a host's id or name (default: the host of this home)")
    .option("--json", "print the outcome as JSON")
    .action(drain);
  program
    .command("drill")
    .description("kill and freeze a stack of its own under load, then check that nothing ran unapproved or twice")
    .option("--faults <n>", "how many faults to inflict", wholeNumber(1), 20)
    .option("--seed <n>", "repeat the sessions and faults of an earlier drill (default: random)", wholeNumber(0))
    .option("--json", "print the report as JSON")
    .action(async (options) => (await import("../drill/command.js")).drill(options));
}

async function deleteSession(id: string, { force }: { force?: boolean }): Promise<void> {
  const client = await openClient();
  const sessionId = id.startsWith("aex_") ? (await client.executions.get(id)).session_id : id;
  const [latest] = (await client.executions.list({ session_id: sessionId, limit: 1 })).items;
  await client.sessions.delete(sessionId, { force });
  if (latest) (await import("../conversation/history.js")).removeFromHistory(latest.session_id);
  print(`Deleted the session ${visibleLine(shortId(sessionId))}.`);
}

async function drain(host: string | undefined, options: JsonOptions): Promise<void> {
  const { drainHost } = await import("../../worker/drain.js");
  const hostId = await drainHost(process.env, {
    host,
    onWaiting: (turns) => note(`Waiting for ${formatCount(turns, "turn")} to come to rest.`),
  });
  const text = `${visibleLine(hostId)} is drained, and its workers can be stopped.`;
  printReply(options, { host_id: hostId, drained: true }, text);
}
