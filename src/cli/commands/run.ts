import { openSync } from "node:fs";
import { ReadStream } from "node:tty";
import { type Command, Option } from "commander";
import { invalidRequest } from "../../domain/errors.js";
import { shortId } from "../../domain/text.js";
import { openClient, retryWhileUnavailable } from "../control-plane.js";
import type { TaskOptions } from "../execution-request.js";
import type { FollowOptions } from "../live/follow.js";
import { addCommand, repeatable, withAgentOptions, withFollowOptions, withTaskOptions } from "../options.js";
import { findExecutionToRead } from "../resolve-id.js";
import { hasTerminal, note, print, printJson } from "../terminal/print.js";

type SessionOptions = TaskOptions & { continue?: boolean };
type RunOptions = SessionOptions & FollowOptions & { detach?: boolean };

export function addRunCommands(program: Command): void {
  program.commandsGroup("Run:");
  withSessionOptions(withAgentOptions(addCommand(program, "chat", "talk with an agent; also what holdfast alone does")))
    .argument("[message]", "the first message")
    .action(chat);

  const runCommand = withSessionOptions(
    withTaskOptions(addCommand(program, "run", "give an agent a task, with any piped input, and follow it")),
  )
    .option("--attach <file>", "attach an image or a file; may be repeated", repeatable)
    .addOption(new Option("-d, --detach", "print the execution's id and return at once").conflicts(["events", "wait"]));
  withFollowOptions(runCommand).action(run);

  withFollowOptions(addCommand(program, "watch", "follow an execution and answer its prompts"))
    .argument("[execution]", "default: the only open one, else the latest")
    .action(async (id: string | undefined, options: FollowOptions) => {
      const client = await openClient();
      const { followAndExit } = await import("../live/follow.js");
      await followAndExit(client, await findExecutionToRead(client, id), options);
    });
}

function withSessionOptions(command: Command): Command {
  const last = new Option("-c, --continue", "continue your last conversation in this directory");
  return command
    .addOption(last.conflicts(["session", "repo", "empty", "worktree"]))
    .option("-s, --session <id>", "continue this conversation, in its workspace")
    .option("--no-plan", "with -c or --session: leave plan mode")
    .option("--questions", "let the agent ask you and wait (default, except in CI)")
    .option("--no-questions", "have the agent decide alone");
}

async function resolveSession(options: SessionOptions): Promise<TaskOptions> {
  if (!options.continue) return options;
  const { findLastSession } = await import("../execution-request.js");
  return { ...options, session: await findLastSession(options.workspace), workspace: undefined };
}

async function chat(message: string | undefined, options: SessionOptions): Promise<void> {
  if (!hasTerminal() || process.env.TERM === "dumb") {
    throw invalidRequest('A conversation needs a terminal that can redraw; send one message with holdfast run "…".');
  }
  const [{ converse }, resolved] = await Promise.all([
    import("../conversation/conversation.js"),
    resolveSession(options),
  ]);
  await converse(resolved, { ...options, session: undefined }, message);
}

async function run(words: string[], options: RunOptions): Promise<void> {
  const { readTask } = await import("../piped-input.js");
  const isInputTaken = [options.agent, options.outputSchema, ...(options.attach ?? [])].includes("/dev/stdin");
  const { message, attachment, piped } = await readTask(words, isInputTaken);
  const { prepareRequest } = await import("../execution-request.js");
  const terminal = hasTerminal() ? process.stdin : piped ? terminalBesidePipe() : undefined;
  const mayAsk = !options.json && !options.events;
  const { client, request: fields } = await prepareRequest(await resolveSession(options), { terminal, mayAsk });
  const attachments = attachment ? [...(fields.attachments ?? []), attachment] : fields.attachments;
  const request = { ...fields, message, attachments };
  const idempotencyKey = crypto.randomUUID();
  const execution = await retryWhileUnavailable(() => client.executions.create(request, { idempotencyKey }));

  if (!options.detach) {
    // The live view loads while the worker begins.
    const { followAndExit } = await import("../live/follow.js");
    return followAndExit(client, execution.id, { ...options, terminal });
  }
  if (options.json) return printJson(execution);
  print(execution.id);
  const { worktree } = execution.workspace;
  if (worktree && options.worktree) note(`It works on ${worktree.branch}, without your uncommitted and ignored files.`);
  if (process.stderr.isTTY) note(`Follow it: holdfast watch ${shortId(execution.id)}`);
}

/** The task came through a pipe, but the person may still be at a terminal. */
function terminalBesidePipe(): FollowOptions["terminal"] {
  if (process.stdin.isTTY || !process.stdout.isTTY) return undefined;
  try {
    const fd = openSync("/dev/tty", "r");
    return Object.assign(new ReadStream(fd), { fd });
  } catch {
    return undefined;
  }
}
