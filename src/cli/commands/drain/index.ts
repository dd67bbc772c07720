import type { Command } from "commander";

export function register(program: Command): void {
  program
    .command("drain")
    .description("send a host's sessions to other hosts, and wait until no command runs there")
    .argument("[host]", "a host's id or name (default: the host of this home)")
    .option("--json", "print the outcome as JSON")
    .action(async (host, options) => (await import("./drain.js")).drain(host, options));
}
