import { type Command, Option } from "commander";
import { each, withFollowOptions, withTaskOptions } from "../../options.js";

export function register(program: Command): void {
  program.commandsGroup("Run:");
  const run = withTaskOptions(program.command("run"))
    .description("give an agent a task and follow it")
    .option("-s, --session <id>", "continue this conversation, in its workspace")
    .option("--no-plan", "with --session: leave plan mode")
    .option("--attach <file>", "attach an image or a file; may be repeated", each)
    .addOption(new Option("-d, --detach", "print the execution's id and return at once").conflicts(["events", "wait"]));
  withFollowOptions(run).action(async (task, options) => (await import("./run.js")).run(task, options));

  const watch = program
    .command("watch")
    .description("follow an execution and answer its prompts")
    .argument("[execution]", "default: the only open one, else the latest");
  withFollowOptions(watch).action(async (id, options) => (await import("./watch.js")).watch(id, options));
}
