import { type Command, Option } from "commander";
import type { Schedule } from "../../../api/operations.js";
import { jsonOption, withTaskOptions } from "../../options.js";

// Spelled out here because the module that defines them loads the schema library.
const OVERLAPS = Object.keys({ skip: 0, queue: 0, replace: 0, allow: 0 } satisfies Record<Schedule["overlap"], 0>);

const VERBS = [
  ["pause", "start no more runs for now"],
  ["resume", "start runs again, from the next time on"],
  ["trigger", "make a run due now, under the overlap rule"],
] as const;

export function register(program: Command): void {
  program.commandsGroup("Configure:");
  const schedule = program.command("schedule").description("give an agent a task at set times");
  schedule
    .command("list", { isDefault: true })
    .description("list the schedules")
    .addOption(jsonOption("the list"))
    .action(async (options) => (await import("./schedules.js")).list(options));
  withTaskOptions(schedule.command("create").argument("<name>", "what to call it"))
    .description("make a schedule; each run is a new session")
    .requiredOption("--cron <expression>", 'when to run: "0 9 * * MON-FRI", "@daily" or "@every 90m"')
    .option("--time-zone <name>", "such as Europe/Paris (default: this machine's)")
    .addOption(new Option("--overlap <rule>", "if an earlier run is still open (default: skip)").choices(OVERLAPS))
    .addOption(jsonOption("the schedule"))
    .action(async (name, task, options) => (await import("./schedules.js")).create(name, task, options));
  schedule
    .command("show")
    .description("show a schedule with its next times and latest runs")
    .argument("<schedule>", "a name or an id")
    .addOption(jsonOption("the schedule"))
    .action(async (name, options) => (await import("./schedules.js")).show(name, options));
  for (const [verb, description] of VERBS) {
    schedule
      .command(verb)
      .description(description)
      .argument("<schedule>", "a name or an id")
      .addOption(jsonOption("the schedule"))
      .action(async (name, options) => (await import("./schedules.js")).steer(verb, name, options));
  }
  schedule
    .command("delete")
    .description("delete a schedule; its runs stay")
    .argument("<schedule>", "a name or an id")
    .action(async (name) => (await import("./schedules.js")).remove(name));
}
