// The wording of each thing that can happen in an execution.
import { diffArrays } from "diff";
import type { ToolCall } from "../../client/index.js";
import { findShellCommand, formatTodoProgress, type TypedEvent } from "../../client/narration.js";
import { formatCount } from "../../domain/text.js";
import { visible, visibleLine, visibleProse } from "../../domain/visible.js";
import { clip, expandTabs, wrap } from "../terminal/layout.js";
import { style } from "../terminal/style.js";

const MAX_ENTRY_ROWS = 8;

/** A mark, then text that hangs beside it. */
export function markedLines(mark: string, text: string, columns: number, paint = (row: string) => row): string[] {
  return wrap(expandTabs(visibleProse(text)), columns - 2).map(
    (row, index) => `${index === 0 ? mark : " "} ${paint(row)}`,
  );
}

export function truncateRows(rows: string[]): string[] {
  if (rows.length <= MAX_ENTRY_ROWS + 1) return rows;
  return [...rows.slice(0, MAX_ENTRY_ROWS), style.dim(`  … ${formatCount(rows.length - MAX_ENTRY_ROWS, "more line")}`)];
}

export const userLines = (text: string, columns: number): string[] =>
  truncateRows(markedLines(style.cyan("›"), text.trim(), columns, style.bold));

/** Colours the Markdown that models write most. Every character stays, so a copy of the screen is the text. */
export function highlightMarkdown(row: string): string {
  if (/^#{1,6} /.test(row)) return style.bold(row);
  return row.replace(/`[^`]+`|\*\*[^*]+\*\*/g, (span) => (span.startsWith("`") ? style.cyan(span) : style.bold(span)));
}

export function callLines(call: ToolCall, columns: number): string[] {
  const command = findShellCommand(call);
  if (command === undefined) return truncateRows(markedLines(style.cyan("●"), visibleLine(call.message), columns));
  return truncateRows(markedLines(style.cyan("$"), visible(command), columns, style.bold));
}

export function delegationLines({ args, message }: ToolCall, label: string, columns: number): string[] {
  const task = typeof args.description === "string" ? args.description.trim() : message;
  return truncateRows(markedLines(style.cyan("●"), `Sub-agent ${label}: ${task}`, columns));
}

/** What a finished edit replaced, or the start of what a finished write holds. */
export function editLines({ tool, args, status }: ToolCall, columns: number): string[] {
  const [before, after] = tool === "write_file" ? ["", args.content] : [args.old_string, args.new_string];
  if (status !== "COMPLETED" || typeof before !== "string" || typeof after !== "string") return [];
  const toLines = (text: string): string[] =>
    text ? expandTabs(visibleProse(text)).replace(/\n$/, "").split("\n") : [];
  return diffArrays(toLines(before), toLines(after)).flatMap(({ added, removed, value }) => {
    const [sign, paint] = added ? ["+", style.green] : removed ? ["-", style.red] : [" ", style.dim];
    return truncateRows(value.map((line) => `  ${paint(clip(`${sign} ${line}`, columns - 2))}`));
  });
}

export function outcomeLines(call: ToolCall, columns: number): string[] {
  const closing = (text: string, paint: (row: string) => string): string[] =>
    truncateRows(markedLines(style.dim("└"), text, columns - 2, paint)).map((row) => `  ${row}`);
  if (call.status === "CANCELLED") return closing("cancelled", style.yellow);
  if (call.status === "UNKNOWN") return closing("outcome unknown: it may or may not have done its work", style.yellow);
  if (call.status === "DENIED") return closing(call.output?.trim() || "denied by policy", style.red);
  if (call.status === "FAILED") return closing(call.output?.trim() || "failed", style.red);
  if (call.background === "running") return closing("started in the background", style.dim);
  if (call.exit_code === undefined) return [];
  return closing(`exit ${call.exit_code}`, call.exit_code === 0 ? style.dim : style.red);
}

export function todoLines({ todos }: TypedEvent<"todos.updated">, columns: number): string[] {
  const rows = todos.flatMap(({ content, status }) => {
    if (status === "completed") return markedLines(style.green("✓"), content, columns - 2, style.dim);
    if (status === "in_progress") return markedLines(style.cyan("▸"), content, columns - 2, style.bold);
    return markedLines(style.dim("○"), content, columns - 2);
  });
  return [`${style.cyan("●")} Todos, ${formatTodoProgress(todos)}`, ...rows.map((row) => `  ${row}`)];
}
