import { type Command, Option } from "commander";
import { jsonOption, withFollowOptions } from "../../options.js";

const USAGE = "[options] [execution] [paths...]";
const PATHS = "an execution (default: the latest in this directory), then paths relative to its workspace";

export function register(program: Command): void {
  program.commandsGroup("Review files:");
  program
    .command("diff")
    .description("show what an execution changed")
    .usage(USAGE)
    .argument("[paths...]", PATHS)
    .option("--stat", "only count the changed lines of each file")
    .addOption(new Option("--patch", "print the whole session's work, for git apply").conflicts(["stat", "json"]))
    .addOption(jsonOption("the list of changed files"))
    .action(async (words, options) => (await import("./diff.js")).diff(words, options));
  for (const [action, description] of [
    ["keep", "mark an execution's changes as reviewed"],
    ["discard", "take back an execution's changes; this can be undone"],
  ] as const) {
    const command = program
      .command(action)
      .description(description)
      .usage(USAGE)
      .argument("[paths...]", PATHS)
      .addOption(jsonOption("the outcome"))
      .action(async (words, options) => (await import("./decide.js")).decide(action, words, options));
    if (action === "discard")
      command
        .option(
          "--include-unattributed",
          "in the named paths, also undo what changed during a turn outside the agent's calls",
        )
        .option("--step-back", "in the named paths, take back only the last change, even under a later edit")
        .addOption(new Option("--undo", "take back the latest discard").conflicts(["includeUnattributed", "stepBack"]));
  }
  program
    .command("fork")
    .description("start a new session from the end of an execution")
    .argument("<execution>")
    .addOption(jsonOption("the fork"))
    .action(async (id, options) => (await import("./branch.js")).fork(id, options));
  withFollowOptions(program.command("push"))
    .description("push a cloned workspace's work as a branch, through the gate")
    .argument("<execution>")
    .requiredOption("-b, --branch <name>", "the branch to push")
    .option("-m, --message <text>", "the commit message for work that is not committed yet")
    .action(async (id, options) => (await import("./branch.js")).push(id, options));
}
