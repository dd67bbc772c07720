import type { Command } from "commander";
import { JSON_OPTION } from "../../options.js";

export function register(program: Command): void {
  program
    .command("demo")
    .description("watch an agent fix a bug, with no key needed")
    .action(async () => {
      process.exitCode = await (await import("../../demo/index.js")).runDemo(process.env);
    });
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
    .command("server")
    .description("run a control plane in the foreground")
    .action(async () => (await import("./server.js")).server());
  program
    .command("worker")
    .description("run a worker in the foreground")
    .action(async () => (await import("./worker.js")).worker());
  program
    .command("doctor")
    .description("check this machine, and say what Holdfast can and cannot protect on it")
    .option("--model [provider:name]", "also send one tiny request to this model, or to the one that a run would use")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./doctor/index.js")).doctor(options));
  program
    .command("manifest")
    .description("list the packages that this install is made of")
    .option("--fleet [package]", "list the workers instead, or those that have this package or package@version")
    .option(...JSON_OPTION)
    .action(async ({ fleet, ...options }) =>
      fleet === undefined
        ? (await import("./manifest.js")).manifest(options)
        : (await import("./fleet-manifest.js")).fleetManifest(fleet === true ? "" : fleet, options),
    );
}
