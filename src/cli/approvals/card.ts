// What a person reads before deciding. Only Holdfast's own lines begin in the first column, so nothing can imitate it.

import { posix } from "node:path";
import { formatCheckout } from "../../client/format.js";
import type { Approval, ExecutionSummary } from "../../client/index.js";
import { formatApprovalQuestion, referToCall, splitArguments } from "../../client/narration.js";
import type { Json } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { markOptions, readQuestion } from "../../domain/question.js";
import { formatCount, formatDuration, shellQuote, shortId } from "../../domain/text.js";
import { splitEscapes, visible, visibleLine, visibleProse, visibleSummary } from "../../domain/visible.js";
import { clip, expandTabs, splitRows, wrap } from "../terminal/layout.js";
import { style } from "../terminal/style.js";

const MAX_RATIONALE_COLUMNS = 400;

export interface CardOptions {
  columns: number;
  /** Off under a transcript, where the agent's words stand just above. */
  withRationale?: boolean;
  title?: string;
}

export function formatCard(
  approval: Approval,
  { columns, withRationale, title = formatTitle(approval) }: CardOptions,
): string[] {
  const [first = "", ...rest] = wrap(title, columns - 2).map(style.bold);
  const rationale =
    withRationale && approval.rationale && clip(visibleSummary(approval.rationale), MAX_RATIONALE_COLUMNS);
  return [
    edge("╭", first),
    ...rest.map((row) => edge("│", row)),
    ...(rationale ? proseRows(`The agent says: ${rationale}`, columns, style.dim) : []),
    edge("│"),
    ...(approval.reason === "question"
      ? questionRows(approval, columns)
      : [...callRows(approval, columns), ...exhibitRows(approval, columns)]),
    edge("│"),
    ...proseRows(`In: ${visibleLine(approval.cwd)}`, columns),
    ...(approval.branch ? proseRows(`Repository: ${formatCheckout(approval)}`, columns) : []),
    ...changedRows(approval, columns),
    ...listDetails(approval).flatMap((fact) => proseRows(fact, columns)),
    edge("╰", style.dim(clip(`${shortId(approval.id)} of ${shortId(approval.execution_id)}`, columns - 2))),
  ];
}

/** The commands that decide an approval, indented to stand under its card and ready to paste into a script. */
export function formatDecisionCommands({ id, binding, reason }: Approval): string[] {
  const format = (verb: string): string => `  holdfast ${verb} ${id} --binding ${shellQuote(binding)}`;
  return reason === "question"
    ? [`${format("answer")} "…"`, format("skip")]
    : ["approve", "skip", "reject"].map(format);
}

/** The approval with its directory spelled out: the API gives it relative to the workspace. */
export function withFullDirectory(approval: Approval, { path, repo }: ExecutionSummary["workspace"]): Approval {
  if (posix.isAbsolute(approval.cwd)) return approval;
  if (path) return { ...approval, cwd: posix.join(path, approval.cwd) };
  const workspace = repo ? `the session's clone of ${repo}` : "the session's own workspace";
  return { ...approval, cwd: posix.join(approval.cwd) === "." ? workspace : `${approval.cwd}, in ${workspace}` };
}

function formatTitle(approval: Approval): string {
  const what = referToCall(approval);
  if (approval.reason === "outcome_unknown") return `Nobody saw ${what} end. Run it again?`;
  if (approval.reason === "workspace_changed") return `The workspace changed after ${what} was shown. Still run it?`;
  return formatApprovalQuestion(approval);
}

function questionRows({ args }: Approval, columns: number): string[] {
  const { text, options } = readQuestion(args);
  const marks = markOptions(options);
  const optionRows = options.flatMap((option, index) => {
    const mark = `${marks[index]}. `;
    return wrap(visibleSummary(option), columns - 4 - mark.length).map((row, line) =>
      edge("│", `  ${line === 0 ? style.cyan(mark) : " ".repeat(mark.length)}${row}`),
    );
  });
  const textRows = wrap(expandTabs(visibleProse(text.trim())), columns - 4).map((row) =>
    edge("│", `  ${style.bold(row)}`),
  );
  return [...textRows, ...(options.length > 0 ? [edge("│")] : []), ...optionRows];
}

/** The whole call: every argument, and nothing shortened. */
function callRows(call: Approval, columns: number): string[] {
  const { command, others } = splitArguments(call);
  const rest = others.flatMap(([name, value]) => argumentRows(name, value, columns));
  if (command === undefined) return rest.length > 0 ? rest : proseRows("  (no arguments)", columns, style.dim);
  return [...exactRows(command, columns), ...(rest.length > 0 ? proseRows("with", columns, style.dim) : []), ...rest];
}

function argumentRows(name: string, value: Json, columns: number): string[] {
  if (typeof value !== "string" || !value.includes("\n")) {
    return exactRows(`${visibleLine(name)}: ${JSON.stringify(value)}`, columns);
  }
  return [...proseRows(`${visibleLine(name)}:`, columns, style.dim), ...exactRows(value, columns)];
}

const exhibitRows = ({ exhibits = [] }: Approval, columns: number): string[] =>
  exhibits.flatMap(({ title, text }) => [
    edge("│"),
    ...proseRows(`${visibleLine(title)}:`, columns, style.dim),
    ...exactRows(text, columns),
  ]);

function changedRows({ changed_paths: paths = [] }: Approval, columns: number): string[] {
  const left = paths.length - LIMITS.cli.changedPaths;
  return [
    ...paths.slice(0, LIMITS.cli.changedPaths).flatMap((path) => proseRows(`Changed: ${visibleLine(path)}`, columns)),
    ...(left > 0 ? proseRows(`and ${formatCount(left, "more path")}`, columns) : []),
  ];
}

function listDetails(approval: Approval): string[] {
  const votes = approval.approved_by.length > 0 ? `; so far ${approval.approved_by.map(visibleLine).join(", ")}` : "";
  const expiry = approval.expires_at && formatDuration(Date.parse(approval.expires_at) - Date.now());
  if (approval.reason === "question") return expiry ? [`In ${expiry} the agent goes on without an answer.`] : [];
  return [
    approval.reason === "outcome_unknown" && "It may have done all, part or none of its work. Check before you answer.",
    `Held: ${visibleSummary(approval.explanation)}`,
    ...(approval.suggested_rules ?? []).map(
      ({ rule, covers }) => `Always allow would add the rule: ${visibleLine(rule)} (${visibleLine(covers)})`,
    ),
    approval.approvals_needed > 1 && `Needs ${approval.approvals_needed} approvers${votes}.`,
    expiry && `Expires in ${expiry}, which counts as a rejection.`,
  ].filter((fact) => typeof fact === "string");
}

export const edge = (mark: string, text = ""): string => `${style.yellow(mark)}${text && ` ${text}`}`;

const highlighted = (row: string): string =>
  splitEscapes(row)
    .map(({ text, escaped }) => (escaped ? style.inverse(style.red(text)) : style.bold(text)))
    .join("");

/** A row that was cut to fit ends in an arrow and goes on behind a dotted edge, so a cut never reads as a new line. */
export function exactRows(text: string, columns: number): string[] {
  return visible(text)
    .split("\n")
    .flatMap((line) =>
      splitRows(line, columns - 5).map((row, index, rows) =>
        edge(index === 0 ? "│" : "┆", `  ${highlighted(row)}${index < rows.length - 1 ? style.dim("↲") : ""}`),
      ),
    );
}

export const proseRows = (text: string, columns: number, paint = (row: string) => row): string[] =>
  wrap(text, columns - 2).map((row) => edge("│", paint(row)));
