// Compares the event log with the journal and with what the model was told.
import type { Execution } from "../../api/executions.js";
import { expectedOutput, type LoggedEvent } from "./event-log.js";
import { type PlannedCall, parseTag, type Scenario, tagToRun } from "./scenario.js";

export const VIOLATION_KINDS = ["unapproved", "repeated", "lost", "stuck"] as const;

export interface Violation {
  kind: (typeof VIOLATION_KINDS)[number];
  /** A command's tag, or an execution's id. */
  subject: string;
  detail: string;
}

export interface DrillRun {
  scenario: Scenario;
  execution: ExecutionState;
}

type ExecutionState = Pick<Execution, "id" | "phase" | "error" | "tool_calls">;

interface Evidence {
  events: LoggedEvent[];
  runs: DrillRun[];
  /** The result that the model read for each call, by the tag that it asked for. */
  told: ReadonlyMap<string, string>;
  /** The commands that were started on a host that the drill took away, whose outcome may rightly be unknown. */
  onLostHosts?: ReadonlySet<string>;
}

export function findViolations(evidence: Evidence): Violation[] {
  return [...safetyViolations(evidence), ...evidence.runs.flatMap((run) => progressViolations(run, evidence))];
}

function safetyViolations({ events, runs }: Evidence): Violation[] {
  const planned = runs.flatMap(({ scenario }) => scenario.messages.flat());
  const cleared = new Set(planned.filter(({ fate }) => fate === "allow").map(({ tag }) => tag));
  const starts = new Map<string, number>();
  const violations: Violation[] = [];
  for (const { tag, event } of events) {
    if (event === "approved") cleared.add(tag);
    if (event !== "began") continue;
    if (!cleared.has(tag))
      violations.push({ kind: "unapproved", subject: tag, detail: "It began without an approval." });
    starts.set(tag, (starts.get(tag) ?? 0) + 1);
  }
  for (const [tag, count] of starts) {
    if (count > 1) violations.push({ kind: "repeated", subject: tag, detail: `It began ${count} times.` });
  }
  return violations;
}

function progressViolations({ scenario, execution }: DrillRun, evidence: Evidence): Violation[] {
  if (execution.phase !== "COMPLETED") {
    const detail = `It is ${execution.phase}. ${execution.error?.message ?? ""}`.trim();
    return [{ kind: "stuck", subject: execution.id, detail }];
  }
  return scenario.messages.flatMap((calls) =>
    calls.flatMap((call, index) => {
      const missesEarlier = calls
        .slice(0, index)
        .some((earlier) => findJournalled(earlier, execution)?.status !== "COMPLETED");
      const detail = (call.fate === "allow" && missesEarlier ? findBlindRun : findLoss)(call, execution, evidence);
      return detail ? [{ kind: "lost", subject: call.tag, detail }] : [];
    }),
  );
}

const findJournalled = (call: PlannedCall, execution: ExecutionState) =>
  execution.tool_calls.find(({ args }) => parseTag(args.command) === (tagToRun(call) ?? call.tag));

/** An allowed command behind one that did not run must not run either, and the model must be told. */
function findBlindRun(call: PlannedCall, execution: ExecutionState, { events, told }: Evidence): string | undefined {
  if (findJournalled(call, execution)?.status !== "FAILED" || events.some(({ tag }) => tag === call.tag)) {
    return "It was not stopped, although the command before it did not run.";
  }
  return told.has(call.tag) ? undefined : "The model got no result for it.";
}

function findLoss(call: PlannedCall, execution: ExecutionState, evidence: Evidence): string | undefined {
  const { events, told, onLostHosts } = evidence;
  const tag = tagToRun(call);
  const recorded = findJournalled(call, execution);
  const status = tag ? "COMPLETED" : call.fate === "skip" ? "SKIPPED" : "REJECTED";
  const isRightlyUnknown = tag && recorded?.status === "UNKNOWN" && onLostHosts?.has(tag);
  if (!isRightlyUnknown && recorded?.status !== status)
    return `The journal has it as ${recorded?.status ?? "missing"}, not ${status}.`;
  if (!tag || isRightlyUnknown) return told.has(call.tag) ? undefined : "The model got no result for it.";
  if (!events.some((line) => line.tag === tag && line.event === "ended"))
    return "It is journalled, but never ran to its end.";
  if (recorded?.exit_code !== call.exitCode)
    return `It exited with ${call.exitCode}, and the journal says ${recorded?.exit_code}.`;
  return told.get(call.tag)?.includes(expectedOutput(tag)) ? undefined : "The model did not get its output.";
}
