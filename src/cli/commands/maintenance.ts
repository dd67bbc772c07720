import type { Command } from "commander";
import { formatAge, formatCheckout, formatState } from "../../client/format.js";
import { type Client, type ExecutionSummary, everyItem } from "../../client/index.js";
import { resolveHome } from "../../config/home.js";
import { toFailure } from "../../domain/errors.js";
import { formatCount, shortId } from "../../domain/text.js";
import { visibleLine, visibleProse } from "../../domain/visible.js";
import { openClient } from "../control-plane.js";
import { EXIT } from "../exit.js";
import { addCommand, JSON_OPTION, type JsonOptions, wholeNumber } from "../options.js";
import { note, print, printList, printReply } from "../terminal/print.js";

export function addMaintenanceCommands(program: Command): void {
  addCommand(program, "worktrees", "list the sessions that have a worktree, the last used first")
    .option("--json", "print the latest execution of each as JSON")
    .action(listWorktrees);
  addCommand(program, "delete", "delete sessions with all that Holdfast keeps of them")
    .argument("<session...>", "a session, or one of its executions; your own directory is never touched")
    .option("--force", "also if its worktree holds work that has not been applied")
    .action(deleteSessions);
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

async function listWorktrees(options: JsonOptions): Promise<void> {
  const client = await openClient();
  const latest = new Map<string, ExecutionSummary>();
  for await (const execution of everyItem(client.executions.list))
    if (execution.workspace.worktree && !latest.has(execution.session_id)) latest.set(execution.session_id, execution);
  await printList(options, { items: [...latest.values()], next_cursor: null }, "There is no worktree.", (item) => ({
    SESSION: shortId(item.session_id),
    EXECUTION: shortId(item.id),
    STATE: formatState(item),
    USED: formatAge(item.ended_at ?? item.created_at),
    WHERE: formatCheckout(item),
  }));
}

async function deleteSessions(ids: string[], { force }: { force?: boolean }): Promise<void> {
  const client = await openClient();
  for (const id of ids)
    await deleteSession(client, id, force).catch((error: unknown) => {
      const { code, message } = toFailure(error);
      // A session that has to stay does not keep the others.
      if (code !== "unapplied_work" && code !== "conflict") throw error;
      note(`holdfast: ${visibleProse(message)}`);
      process.exitCode = EXIT.failed;
    });
}

async function deleteSession(client: Client, id: string, force?: boolean): Promise<void> {
  const sessionId = id.startsWith("aex_") ? (await client.executions.get(id)).session_id : id;
  const [latest] = (await client.executions.list({ session_id: sessionId, limit: 1 })).items;
  await client.sessions.delete(sessionId, { force });
  // A control plane on another machine cannot reach what was typed on this one.
  const { History } = await import("../conversation/history.js");
  if (latest) new History(resolveHome(process.env), process.cwd()).removeSession(latest.session_id);
  print(`Deleted the session ${visibleLine(shortId(sessionId))}.`);
}

async function drain(host: string | undefined, options: JsonOptions): Promise<void> {
  const { drainHost } = await import("../../worker/drain.js");
  const hostId = await drainHost(process.env, {
    host,
    onWaiting: (turns) =>
      note(`Waiting for ${formatCount(turns, "turn")} to come to rest, background commands included.`),
  });
  const text = `${visibleLine(hostId)} is drained, and its workers can be stopped.`;
  printReply(options, { host_id: hostId, drained: true }, text);
}
