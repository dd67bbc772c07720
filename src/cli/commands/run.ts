import { openSync } from "node:fs";
import { ReadStream } from "node:tty";
import { type Command, Option } from "commander";
import { shortId } from "../../domain/text.js";
import { openClient, retryWhileUnavailable } from "../control-plane.js";
import type { TaskOptions } from "../execution-request.js";
import type { FollowOptions } from "../live/follow.js";
import { addCommand, repeatable, withFollowOptions, withTaskOptions } from "../options.js";
import { findExecutionToRead } from "../resolve-id.js";
import { hasTerminal, note, print, printJson } from "../terminal/print.js";

type RunOptions = TaskOptions & FollowOptions & { detach?: boolean };

export function addRunCommands(program: Command): void {
  program.commandsGroup("Run:");
  const runCommand = withTaskOptions(addCommand(program, "run", "give an agent a task and follow it"))
    .option("-s, --session <id>", "continue this conversation, in its workspace")
    .option("--no-plan", "with --session: leave plan mode")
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

async function run(task: string[], options: RunOptions): Promise<void> {
  const { prepareRequest } = await import("../execution-request.js");
  const terminal = hasTerminal() ? process.stdin : task[0] === "-" ? terminalBesidePipe() : undefined;
  const mayAsk = !options.json && !options.events;
  const { client, request } = await prepareRequest(task, options, { terminal, mayAsk });
  const idempotencyKey = crypto.randomUUID();
  const execution = await retryWhileUnavailable(() => client.executions.create(request, { idempotencyKey }));

  if (!options.detach) {
    // The live view loads while the worker begins.
    const { followAndExit } = await import("../live/follow.js");
    return followAndExit(client, execution.id, { ...options, terminal });
  }
  if (options.json) return printJson(execution);
  print(execution.id);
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
