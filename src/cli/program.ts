import { Command } from "commander";

/**
 * Each entry declares its commands and nothing more. A command's body is a dynamic import inside its action,
 * which keeps `--help` and `--version` as quick as Node itself.
 */
const COMMAND_GROUPS: ((program: Command) => void)[] = [];

export function createProgram(version: string): Command {
  const program = new Command("holdfast")
    .description("Runs coding agents durably and holds their shell commands for your approval.")
    .version(version)
    .exitOverride()
    .configureOutput({ outputError: (text, write) => write(text.replace(/^error:/, "holdfast:")) });
  for (const register of COMMAND_GROUPS) register(program);
  return program;
}
