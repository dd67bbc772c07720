import type { Command } from "commander";

const JSON_OPTION = ["--json", "print JSON"] as const;

export function registerOperate(program: Command): void {
  program
    .command("up")
    .description("start the local stack in the background and show the inbox")
    .option("--no-open", "do not open the inbox in a browser")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./up.js")).up(options));
  program
    .command("down")
    .description("stop the local stack; held runs go on when it is next started")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./down.js")).down(options));
  program
    .command("manifest")
    .description("list the packages that this install is made of")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./manifest.js")).manifest(options));
}
