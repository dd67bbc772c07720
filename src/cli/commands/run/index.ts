import { type Command, Option } from "commander";
import { each, withFollowOptions } from "../../options.js";

export function register(program: Command): void {
  program.commandsGroup("Run:");
  const run = program
    .command("run")
    .description("give an agent a task and follow it")
    .argument("<task...>", "what to do, or - to read it from standard input")
    .option("-m, --model <model>", "anthropic:<name> or openai:<name>")
    .option("-a, --agent <file or id>", "an agent file, or a stored agent or instance")
    .option("-s, --session <id>", "continue this conversation, in its workspace")
    .addOption(new Option("-w, --workspace <dir>", "work in this directory (default: here)").conflicts("repo"))
    .option("--repo <url>", "work in a fresh clone")
    .option("--ref <ref>", "with --repo: the branch, tag or commit")
    .option("--attach <file>", "attach an image or a file; may be repeated", each)
    .option("--plan", "only read, and answer with a plan")
    .option("--output-schema <file>", "a JSON Schema that the result must satisfy")
    .addOption(new Option("-d, --detach", "print the execution's id and return at once").conflicts(["events", "wait"]));
  withFollowOptions(run).action(async (task, options) => (await import("./run.js")).run(task, options));

  const watch = program
    .command("watch")
    .description("follow an execution and answer its prompts")
    .argument("[execution]", "default: the only open one, else the latest");
  withFollowOptions(watch).action(async (id, options) => (await import("./watch.js")).watch(id, options));
}
