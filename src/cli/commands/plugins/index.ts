import type { Command } from "commander";

export function register(program: Command): void {
  program
    .command("plugins")
    .description("list the harnesses and their activities, and say why any cannot be used")
    .option("--check", "also load and boot each one; exit with 1 if a plugin or a required harness is at fault")
    .option("--json", "print JSON")
    .action(async (options) => (await import("./list.js")).list(options));
}
