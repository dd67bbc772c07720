import type { Command } from "commander";
import { wholeNumber } from "../../options.js";

export function register(program: Command): void {
  program
    .command("drill")
    .description("kill and freeze a stack of its own under load, then check that nothing ran unapproved or twice")
    .option("--faults <n>", "how many faults to inflict", wholeNumber(1), 20)
    .option("--seed <n>", "repeat the sessions and faults of an earlier drill (default: random)", wholeNumber(0))
    .option("--json", "print the report as JSON")
    .action(async (options) => (await import("./drill.js")).drill(options));
}
