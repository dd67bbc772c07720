// How a conversation stands: its first line, its last while it is open, and what it says when the person leaves.
import { belongsTo, formatCost, formatTokens } from "../../client/format.js";
import { shortId } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { clip, textWidth } from "../terminal/layout.js";
import { formatHint } from "../terminal/print.js";
import { style } from "../terminal/style.js";
import type { Session } from "./session.js";

export function openingLine({ directory, executions }: Session): string {
  const source = executions.at(-1)?.workspace.worktree?.source;
  const place = source ? `a worktree of ${source}` : directory;
  return style.bold("Holdfast") + (place ? style.dim(` in ${visibleLine(place)}`) : "");
}

/** One row, or as many as a narrow window needs. */
export function statusRows(
  { model, mode, executions, context, current }: Session,
  columns: number,
  hint: string,
): string[] {
  const sum = (field: "cost_usd" | "steps" | "unpriced_steps") =>
    executions.reduce((all, { usage }) => all + usage[field], 0);
  const parts = [
    model,
    mode,
    formatCost({ cost_usd: sum("cost_usd"), steps: sum("steps"), unpriced_steps: sum("unpriced_steps") }),
    context &&
      `context ${formatTokens(context.tokens)} (${Math.round((100 * context.tokens) / context.window_tokens)}%)`,
    hint,
    current?.workspace.worktree?.branch,
  ];
  const rows: string[] = [];
  for (const part of parts.flatMap((each) => (each ? visibleLine(each) : []))) {
    const joined = `${rows.at(-1)} · ${part}`;
    if (rows.length > 0 && textWidth(joined) <= columns) rows.splice(-1, 1, joined);
    else rows.push(clip(`  ${part}`, columns));
  }
  return rows.map((row) => style.dim(row));
}

export function leavingLines({ executions, openExecution }: Session): string[] {
  const last = executions.at(-1);
  if (!last) return [];
  const byId = `holdfast -s ${shortId(last.session_id)}`;
  const isHere = belongsTo(last, process.cwd());
  return [
    "",
    ...(openExecution ? [`${style.yellow("–")} The agent goes on without this terminal.`] : []),
    formatHint("Come back", isHere ? `holdfast -c, or ${byId}` : byId),
    ...(last.workspace.worktree
      ? [formatHint("Bring the work into your checkout", `holdfast apply ${shortId(last.id)}`)]
      : []),
  ];
}
