import type { Schedule } from "../../../api/operations.js";
import { ageOf, PHASE_WORDS } from "../../../client/format.js";
import { shortId } from "../../../domain/text.js";
import { visibleLine } from "../../../domain/visible.js";
import { collect } from "../../candidates.js";
import { openClient } from "../../control-plane.js";
import type { Reporting } from "../../options.js";
import { note, print, printJson } from "../../terminal/print.js";
import { printFields, printTable } from "../../terminal/table.js";
import { prepareRequest } from "../run/prepare.js";
import type { RequestOptions } from "../run/request.js";

type CreateOptions = RequestOptions & Reporting & { cron: string; timeZone?: string; overlap?: Schedule["overlap"] };

/** As the clock reads in the schedule's own zone. */
const timeIn = ({ time_zone: timeZone }: Schedule, time: string): string =>
  new Date(time).toLocaleString("sv", { timeZone }).replace(/:00$/, "");

function lastOf({ last_due: due, runs: [run] }: Schedule): string {
  if (!due) return "never";
  return `${due.outcome === "started" && run ? PHASE_WORDS[run.phase] : due.outcome}, ${ageOf(due.at)}`;
}

export async function list(options: Reporting): Promise<void> {
  const schedules = await collect((await openClient()).schedules.list);
  if (options.json) return printJson(schedules);
  const nextOf = (it: Schedule): string =>
    it.paused ? "paused" : it.next_runs[0] ? timeIn(it, it.next_runs[0]) : "unknown";
  printTable(
    ["NAME", "CRON", "ZONE", "NEXT", "LAST", "TASK"],
    schedules.items.map((it) => [it.name, it.cron, it.time_zone, nextOf(it), lastOf(it), it.title]),
    'There is no schedule. Make one with: holdfast schedule create <name> "task" --cron @daily',
  );
}

function report(schedule: Schedule, options: Reporting): void {
  if (options.json) {
    printJson(schedule);
    return;
  }
  printFields({
    Schedule: `${schedule.name} (${shortId(schedule.id)}), by ${schedule.created_by}`,
    Task: schedule.title,
    When: `${schedule.cron} in ${schedule.time_zone}`,
    Overlap: schedule.overlap,
    Next: schedule.paused ? "paused" : schedule.next_runs.map((time) => timeIn(schedule, time)).join(", "),
    Last: lastOf(schedule),
    Error: schedule.last_due?.error?.message,
  });
  for (const { execution_id, due_at, phase } of schedule.runs) {
    print(`  ${shortId(execution_id)}  ${timeIn(schedule, due_at)}  ${PHASE_WORDS[phase]}`);
  }
}

export async function create(name: string, task: string[], options: CreateOptions): Promise<void> {
  const { cron, overlap, timeZone = Intl.DateTimeFormat().resolvedOptions().timeZone } = options;
  const { client, request, kind } = await prepareRequest(task, options);
  report(await client.schedules.create({ name, cron, time_zone: timeZone, overlap, request }), options);
  if (kind === "managed" && !options.json)
    note("It runs only while the local stack is up; after a reboot, run holdfast up.");
}

export async function show(name: string, options: Reporting): Promise<void> {
  report(await (await openClient()).schedules.get(name), options);
}

export async function steer(verb: "pause" | "resume" | "trigger", name: string, options: Reporting): Promise<void> {
  report(await (await openClient()).schedules[verb](name), options);
}

export async function remove(name: string): Promise<void> {
  await (await openClient()).schedules.delete(name);
  print(`Deleted the schedule ${visibleLine(name)}.`);
}
