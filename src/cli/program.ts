import { Command } from "commander";
import { register as access } from "./commands/access/index.js";
import { register as agents } from "./commands/agents/index.js";
import { register as approvals } from "./commands/approvals/index.js";
import { register as drain } from "./commands/drain/index.js";
import { register as drill } from "./commands/drill/index.js";
import { register as executions } from "./commands/executions/index.js";
import { register as extensions } from "./commands/extensions/index.js";
import { register as operate } from "./commands/operate/index.js";
import { register as maintain } from "./commands/operate/maintain/index.js";
import { register as plugins } from "./commands/plugins/index.js";
import { register as policy } from "./commands/policy/index.js";
import { register as review } from "./commands/review/index.js";
import { register as run } from "./commands/run/index.js";
import { register as schedule } from "./commands/schedule/index.js";

/**
 * Each entry declares its commands and nothing more. A command's body is a dynamic import inside its action,
 * which keeps `--help` and `--version` as quick as Node itself.
 * Help lists a command under "Operate:" unless it names a group.
 */
const COMMAND_GROUPS: ((program: Command) => void)[] = [
  run,
  approvals,
  executions,
  review,
  policy,
  agents,
  schedule,
  extensions,
  access,
  operate,
  maintain,
  plugins,
  drain,
  drill,
];

export function createProgram(version: string): Command {
  const program = new Command("holdfast")
    .description("Runs coding agents durably and holds their shell commands for your approval.")
    .version(version)
    .exitOverride()
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .addHelpText(
      "after",
      '\nStart with: holdfast run "fix the failing test"\nMore on one command: holdfast <command> --help',
    )
    .configureOutput({ outputError: (text, write) => write(text.replace(/^error:/, "holdfast:")) });
  for (const register of COMMAND_GROUPS) register(program.commandsGroup("Operate:"));
  return program.helpCommand(true);
}
