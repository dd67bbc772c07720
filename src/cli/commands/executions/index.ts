import type { Command } from "commander";
import { jsonOption, wholeNumber } from "../../options.js";

const TO_READ = "default: the only open one, else the latest";
const TO_STEER = "default: the only one that it could be";

const REQUESTS = {
  pause: "let the running command finish, and start nothing new",
  resume: "let a paused execution go on",
  cancel: "stop an execution and its commands for good",
} as const;

export type Request = keyof typeof REQUESTS;

export function register(program: Command): void {
  program.commandsGroup("Look and steer:");
  program
    .command("list")
    .description("list executions, newest first")
    .option("-s, --session <id>", "only this session's")
    .option("--phase <phase>", "only those in this phase, such as waiting or failed")
    .option("-n, --limit <n>", "how many", wholeNumber(1), 20)
    .option("--cursor <cursor>", "go on from the next_cursor of an earlier list")
    .addOption(jsonOption("the list"))
    .action(async (options) => (await import("./list.js")).list(options));
  program
    .command("status")
    .description("show how an execution stands")
    .argument("[execution]", TO_READ)
    .addOption(jsonOption("the execution"))
    .action(async (id, options) => (await import("./status.js")).status(id, options));
  program
    .command("output")
    .description("page through all that a call printed")
    .argument("[execution]", TO_READ)
    .argument("[call]", "an id from holdfast status; default: the latest command")
    .option("--offset <bytes>", "start here", wholeNumber(0))
    .option("--limit <bytes>", "print one page of this size", wholeNumber(1))
    .option("--raw", "do not escape control characters")
    .addOption(jsonOption("one page"))
    .action(async (id, call, options) => (await import("./output.js")).output(id, call, options));
  program
    .command("steer")
    .description("send a message that a running agent reads at its next step")
    .usage("[options] [execution] <message...>")
    .argument("<message...>", "the message, or - to read it from standard input")
    .addOption(jsonOption("the execution"))
    .action(async (words, options) => (await import("./steer.js")).steer(words, options));
  for (const [name, description] of Object.entries(REQUESTS) as [Request, string][]) {
    program
      .command(name)
      .description(description)
      .argument("[execution]", TO_STEER)
      .addOption(jsonOption("the execution"))
      .action(async (id, options) => (await import("./steer.js")).request(name, id, options));
  }
}
