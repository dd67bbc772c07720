// How an execution stands and what to type next: the last lines of the live view and of `holdfast status`.

import { formatUsage } from "../../client/format.js";
import type { Execution, ToolCall } from "../../client/index.js";
import { describeEditedCall, findShellCommand } from "../../client/narration.js";
import type { EndedPhase } from "../../domain/execution.js";
import { formatCount, formatDuration, shortId } from "../../domain/text.js";
import { type CardOptions, formatCard, formatDecisionCommands, withFullDirectory } from "../approvals/card.js";
import { formatTable } from "../terminal/layout.js";
import { formatHint, formatJson } from "../terminal/print.js";
import { style } from "../terminal/style.js";
import { markedLines } from "./lines.js";

const OUTCOMES: Record<EndedPhase, [mark: string, words: string]> = {
  COMPLETED: [style.green("✓"), "Completed in"],
  FAILED: [style.red("✗"), "Failed after"],
  TERMINATED: [style.red("✗"), "Stopped at a limit after"],
  CANCELLED: [style.yellow("–"), "Cancelled after"],
};

/** The result, unless the transcript has just shown it. */
export function resultLines({ result, output }: Execution, lastMessage: string, columns: number): string[] {
  if (output !== undefined) return ["", ...markedLines(" ", formatJson(output, 2), Number.POSITIVE_INFINITY)];
  return result?.trim() && !lastMessage.includes(result.trim()) ? ["", ...markedLines(" ", result, columns)] : [];
}

export function endedLines(execution: Execution, phase: EndedPhase, columns: number): string[] {
  const { created_at, ended_at, error, usage } = execution;
  const [mark, words] = OUTCOMES[phase];
  const took = formatDuration(Date.parse(ended_at ?? created_at) - Date.parse(created_at));
  return [
    "",
    ...markedLines(mark, `${words} ${took} · ${formatUsage(usage)}`, columns, style.bold),
    ...(error && phase !== "CANCELLED" ? markedLines(" ", error.message, columns, style.red) : []),
  ];
}

export function nextStepLines({ id, session_id, mode, plan, workspace }: Execution, changedFiles: number): string[] {
  const run = `holdfast run --session ${shortId(session_id)}`;
  const review = formatHint(`Review ${formatCount(changedFiles, "changed file")}`, `holdfast diff ${shortId(id)}`);
  const apply = workspace.worktree
    ? [formatHint("Bring them into your checkout", `holdfast apply ${shortId(id)}`)]
    : [];
  const hints = changedFiles > 0 ? [review, ...apply] : [];
  if (mode !== "plan") return [...hints, formatHint("Continue", `${run} "…"`)];
  const carryOut = plan?.state === "open" ? `holdfast plan ${shortId(id)}` : `${run} --no-plan "…"`;
  return [...hints, formatHint("Go on planning", `${run} "…"`), formatHint("Carry it out", carryOut)];
}

export function waitingLines(execution: Execution, columns: number): string[] {
  return [
    ...pendingLines(execution, { columns }),
    "",
    `${style.yellow("!")} Waiting for a person, with no terminal to ask in. Decide with a command above.`,
    formatHint("Then follow it", `holdfast watch ${execution.id}`),
  ];
}

export function detachedLines({ id }: Execution): string[] {
  return [
    "",
    `${style.yellow("–")} Detached. The agent goes on without this terminal.`,
    formatHint("Follow it", `holdfast watch ${shortId(id)}`),
    formatHint("Stop it", `holdfast cancel ${shortId(id)}`),
  ];
}

/** What `holdfast status` shows under its fields. */
export function statusLines(execution: Execution, columns: number): string[] {
  const rows = execution.tool_calls.flatMap(toCallRows);
  return [
    ...(rows.length > 0 ? ["", ...formatTable(["CALL", "STATUS", "WHAT"], rows, columns)] : []),
    ...pendingLines(execution, { columns, withRationale: true }),
    ...resultLines(execution, "", columns),
  ];
}

function toCallRows(call: ToolCall): string[][] {
  const state = call.background ?? call.status.toLowerCase().replace("_", " ");
  const status = call.exit_code === undefined ? state : `exit ${call.exit_code}`;
  const command = findShellCommand(call);
  const row = [shortId(call.id), status, command === undefined ? call.message : `$ ${command}`];
  const { tool, original_args: args } = call;
  return args ? [row, ["", "edited from", describeEditedCall({ tool, args })]] : [row];
}

function pendingLines({ pending_approvals: approvals, workspace }: Execution, options: CardOptions): string[] {
  return approvals.flatMap((approval) => [
    "",
    ...formatCard(withFullDirectory(approval, workspace), options),
    ...formatDecisionCommands(approval),
  ]);
}
