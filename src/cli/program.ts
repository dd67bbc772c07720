import { Command } from "commander";
import { addAccessCommands } from "./commands/access.js";
import { addAgentCommands } from "./commands/agents.js";
import { addAnswerCommand } from "./commands/answer.js";
import { addApprovalCommands } from "./commands/approvals.js";
import { addExecutionCommands } from "./commands/executions.js";
import { addExtensionCommands } from "./commands/extensions.js";
import { addMaintenanceCommands } from "./commands/maintenance.js";
import { addOperatorCommands } from "./commands/operate.js";
import { addPlanCommand } from "./commands/plan.js";
import { addPolicyCommands } from "./commands/policy.js";
import { addReviewCommands } from "./commands/review.js";
import { addRunCommands } from "./commands/run.js";
import { addScheduleCommands } from "./commands/schedule.js";
import { addSetupCommands } from "./commands/setup.js";

/**
 * In the order of `--help`, which lists a command under "Operate:" unless it names a group.
 * Every start loads these files, so they import packages, and modules that load packages, only inside a command.
 */
const COMMAND_GROUPS = [
  addRunCommands,
  addApprovalCommands,
  addAnswerCommand,
  addPlanCommand,
  addExecutionCommands,
  addReviewCommands,
  addSetupCommands,
  addPolicyCommands,
  addAgentCommands,
  addScheduleCommands,
  addExtensionCommands,
  addAccessCommands,
  addOperatorCommands,
  addMaintenanceCommands,
];

/** `holdfast` with options and no command means `chat`. In a terminal, so does `holdfast` alone or with a sentence. */
export function withDefaultCommand(args: string[], hasTerminal: boolean): string[] {
  const [first] = args;
  const isChat =
    first === undefined || /^[^-].*\s/s.test(first) ? hasTerminal : /^-(?!(h|V|-help|-version|-)$)/.test(first);
  return isChat ? ["chat", ...args] : args;
}

export function createProgram(version: string): Command {
  const program = new Command("holdfast")
    .description("Runs coding agents durably and holds their shell commands for your approval.")
    .version(version)
    .exitOverride()
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .addHelpText(
      "after",
      '\nStart a conversation: holdfast\nOr give one task: holdfast run "fix the failing test"\nMore on one command: holdfast <command> --help',
    )
    .configureOutput({ outputError: (text, write) => write(text.replace(/^error:/, "holdfast:")) });
  for (const addCommands of COMMAND_GROUPS) addCommands(program.commandsGroup("Operate:"));
  return program.helpCommand(true);
}
