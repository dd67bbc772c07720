import { type Command, Option } from "commander";
import type { Schedule } from "../../api/schedules.js";
import { formatAge, PHASE_LABELS } from "../../client/format.js";
import { splitTimeZone } from "../../domain/cron.js";
import { shortId } from "../../domain/text.js";
import { listAll, openClient, removal } from "../control-plane.js";
import type { TaskOptions } from "../execution-request.js";
import { readMessage } from "../input.js";
import { addCommand, type JsonOptions, jsonOption, withTaskOptions } from "../options.js";
import { note, print, printFields, printJson, printList } from "../terminal/print.js";

// Spelled out here because the module that defines them loads the schema library.
const OVERLAPS = Object.keys({ skip: 0, queue: 0, replace: 0, allow: 0 } satisfies Record<Schedule["overlap"], 0>);

const COMMANDS = [
  ["show", "show a schedule with its next times and latest runs"],
  ["pause", "start no more runs for now"],
  ["resume", "start runs again, from the next time on"],
  ["trigger", "make a run due now, under the overlap rule"],
] as const;

type CreateOptions = TaskOptions & JsonOptions & { cron: string; timeZone?: string; overlap?: Schedule["overlap"] };

export function addScheduleCommands(program: Command): void {
  program.commandsGroup("Configure:");
  const schedule = addCommand(program, "schedule", "give an agent a task at set times");
  addCommand(schedule, "list", "list the schedules", { isDefault: true })
    .addOption(jsonOption("the list"))
    .action(listSchedules);
  const create = addCommand(schedule, "create", "make a schedule; each run is a new session");
  withTaskOptions(create.argument("<name>", "what to call it"))
    .requiredOption("--cron <expression>", 'when to run: "0 9 * * MON-FRI", "@daily" or "@every 90m"')
    .option("--time-zone <name>", "such as Europe/Paris (default: this machine's)")
    .addOption(new Option("--overlap <rule>", "if an earlier run is still open (default: skip)").choices(OVERLAPS))
    .addOption(jsonOption("the schedule"))
    .action(createSchedule);
  for (const [name, description] of COMMANDS) {
    addCommand(schedule, name, description)
      .argument("<schedule>", "a name or an id")
      .addOption(jsonOption("the schedule"))
      .action(async (id: string, options: JsonOptions) => {
        const { schedules } = await openClient();
        printSchedule(await schedules[name === "show" ? "get" : name](id), options);
      });
  }
  addCommand(schedule, "delete", "delete a schedule; its runs stay")
    .argument("<schedule>", "a name or an id")
    .action(removal("Deleted the schedule", (client, id) => client.schedules.delete(id)));
}

async function listSchedules(options: JsonOptions): Promise<void> {
  const schedules = await listAll((await openClient()).schedules.list);
  const none = 'There is no schedule. Make one with: holdfast schedule create <name> "task" --cron @daily';
  await printList(options, schedules, none, (it) => ({
    NAME: it.name,
    CRON: it.cron,
    ZONE: it.time_zone,
    NEXT: it.paused ? "paused" : it.next_runs[0] ? formatInZone(it, it.next_runs[0]) : "unknown",
    LAST: formatLastRun(it),
    TASK: it.title,
  }));
}

async function createSchedule(name: string, task: string[], options: CreateOptions): Promise<void> {
  const {
    cron,
    overlap,
    timeZone = splitTimeZone(cron).timeZone ?? Intl.DateTimeFormat().resolvedOptions().timeZone,
  } = options;
  const { prepareRequest } = await import("../execution-request.js");
  const message = await readMessage(task, "The task");
  const { client, request: fields, kind } = await prepareRequest(options);
  const request = { ...fields, message };
  printSchedule(await client.schedules.create({ name, cron, time_zone: timeZone, overlap, request }), options);
  if (kind === "managed" && !options.json)
    note("It runs only while the local stack is up; after a reboot, run holdfast up.");
}

function printSchedule(schedule: Schedule, options: JsonOptions): void {
  if (options.json) {
    printJson(schedule);
    return;
  }
  printFields({
    Schedule: `${schedule.name} (${shortId(schedule.id)}), by ${schedule.created_by}`,
    Task: schedule.title,
    When: `${schedule.cron} in ${schedule.time_zone}`,
    Overlap: schedule.overlap,
    Next: schedule.paused ? "paused" : schedule.next_runs.map((time) => formatInZone(schedule, time)).join(", "),
    Last: formatLastRun(schedule),
    Error: schedule.last_due?.error?.message,
  });
  for (const { execution_id, due_at, phase } of schedule.runs) {
    print(`  ${shortId(execution_id)}  ${formatInZone(schedule, due_at)}  ${PHASE_LABELS[phase]}`);
  }
}

/** As the clock reads in the schedule's own zone. */
const formatInZone = ({ time_zone: timeZone }: Schedule, time: string): string =>
  new Date(time).toLocaleString("sv", { timeZone }).replace(/:00$/, "");

function formatLastRun({ last_due: due, runs: [run] }: Schedule): string {
  if (!due) return "never";
  return `${due.outcome === "started" && run ? PHASE_LABELS[run.phase] : due.outcome}, ${formatAge(due.at)}`;
}
