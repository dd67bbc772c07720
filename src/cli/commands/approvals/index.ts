import { type Command, Option } from "commander";
import { jsonOption } from "../../options.js";

export type Verb = "approve" | "skip" | "reject";

export function register(program: Command): void {
  program.commandsGroup("Decide:");
  program
    .command("approvals")
    .description("show the calls that wait for a person")
    .addOption(jsonOption("the list"))
    .action(async (options) => (await import("./list.js")).list(options));

  const decision = (verb: Verb, description: string): Command =>
    program
      .command(verb)
      .description(description)
      .argument("[approval]", "default: the only one that waits")
      .option("--binding <binding>", "for scripts: the approval's binding, in place of being asked")
      .option("-c, --comment <text>", "words for the agent")
      .addOption(jsonOption("the approval"))
      .action(async (id, options) => (await import("./decide.js")).decide(verb, id, options));

  decision("approve", "show a held call, and let it run")
    .addOption(new Option("-e, --edit", "edit the call first").conflicts(["binding", "command", "args"]))
    .addOption(new Option("--command <command>", "run this shell command instead").conflicts("args"))
    .option("--args <json>", "run the call with these arguments instead")
    .addOption(
      new Option("--all", "also every other call of this tool in this execution").conflicts([
        "edit",
        "command",
        "args",
      ]),
    )
    .addOption(
      new Option("--always", "also store the rule that the approval suggests").conflicts([
        "all",
        "edit",
        "command",
        "args",
      ]),
    )
    .option("--accept-drift", "do not ask again in this execution when the workspace changes");
  decision("skip", "let the agent carry on without a held call");
  decision("reject", "refuse a held call, and tell the agent not to try it again");
}
