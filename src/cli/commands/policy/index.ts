import type { Command } from "commander";
import { jsonOption } from "../../options.js";

export function register(program: Command): void {
  const policy = program
    .command("policy")
    .helpGroup("Configure:")
    .description("explain a verdict; list and revoke stored rules");
  policy
    .command("check")
    .description("say whether a shell command would be allowed, held or denied, and why")
    .argument("<command>", "the command, in quotes")
    .option("-a, --agent <file or id>", "with this agent's policy")
    .option("--plan", "in plan mode")
    .option("--json", "print the verdict as JSON")
    .action(async (command, options) => (await import("./check.js")).check(command, options));
  policy
    .command("list")
    .description('list the rules stored by "always allow"')
    .addOption(jsonOption("the list"))
    .action(async (options) => (await import("./rules.js")).list(options));
  policy
    .command("revoke")
    .description("remove a stored rule")
    .argument("<rule>", "an id from holdfast policy list")
    .action(async (id) => (await import("./rules.js")).revoke(id));
}
