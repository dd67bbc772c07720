// What a person reads before deciding. Only Holdfast's own lines begin in the first column, so nothing can imitate it.

import { posix } from "node:path";
import type { Approval, ExecutionSummary } from "../../client/index.js";
import { commandOf } from "../../client/narration.js";
import type { Json } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { counted, durationOf, quoted, shortId } from "../../domain/text.js";
import { piecesOf, visible, visibleLine, visibleProse } from "../../domain/visible.js";
import { clip, expandTabs, rowsOf, wrap } from "../terminal/layout.js";
import { style } from "../terminal/style.js";

const MAX_RATIONALE_COLUMNS = 400;

/** The offer with its directory spelled out: the API gives it relative to the workspace. */
export function located(offer: Approval, { path, repo }: ExecutionSummary["workspace"]): Approval {
  if (posix.isAbsolute(offer.cwd)) return offer;
  if (path) return { ...offer, cwd: posix.join(path, offer.cwd) };
  const workspace = repo ? `the session's clone of ${repo}` : "the session's own workspace";
  return { ...offer, cwd: posix.join(offer.cwd) === "." ? workspace : `${offer.cwd}, in ${workspace}` };
}

const edge = (mark: string, text = ""): string => `${style.yellow(mark)}${text && ` ${text}`}`;

const highlighted = (row: string): string =>
  piecesOf(row)
    .map(({ text, escaped }) => (escaped ? style.inverse(style.red(text)) : style.bold(text)))
    .join("");

/** A row that was cut to fit ends in an arrow and goes on behind a dotted edge, so a cut never reads as a new line. */
function exactRows(text: string, columns: number): string[] {
  return visible(text)
    .split("\n")
    .flatMap((line) =>
      rowsOf(line, columns - 5).map((row, index, rows) =>
        edge(index === 0 ? "│" : "┆", `  ${highlighted(row)}${index < rows.length - 1 ? style.dim("↲") : ""}`),
      ),
    );
}

const proseRows = (text: string, columns: number, paint = (row: string) => row): string[] =>
  wrap(text, columns - 2).map((row) => edge("│", paint(row)));

function argumentRows(name: string, value: Json, columns: number): string[] {
  if (typeof value !== "string" || !value.includes("\n")) {
    return exactRows(`${visibleLine(name)}: ${JSON.stringify(value)}`, columns);
  }
  return [...proseRows(`${visibleLine(name)}:`, columns, style.dim), ...exactRows(value, columns)];
}

/** The whole call: every argument, and nothing shortened. */
function callRows({ tool, args }: Pick<Approval, "tool" | "args">, columns: number): string[] {
  const command = commandOf({ tool, args });
  const rest = Object.entries(args)
    .filter(([name]) => command === undefined || name !== "command")
    .flatMap(([name, value]) => argumentRows(name, value, columns));
  if (command === undefined) return rest.length > 0 ? rest : proseRows("  (no arguments)", columns, style.dim);
  return [...exactRows(command, columns), ...(rest.length > 0 ? proseRows("with", columns, style.dim) : []), ...rest];
}

const exhibitRows = ({ exhibits = [] }: Approval, columns: number): string[] =>
  exhibits.flatMap(({ title, text }) => [
    edge("│"),
    ...proseRows(`${visibleLine(title)}:`, columns, style.dim),
    ...exactRows(text, columns),
  ]);

function titleOf(offer: Approval): string {
  const shell = commandOf(offer) !== undefined;
  const what = shell ? "this command" : `this call to ${visibleLine(offer.tool)}`;
  if (offer.reason === "outcome_unknown") return `Nobody saw ${what} end. Run it again?`;
  if (offer.reason === "workspace_changed") return `The workspace changed after ${what} was shown. Still run it?`;
  return shell ? "Run this command?" : `Allow ${what}?`;
}

function changedRows({ changed_paths: paths = [] }: Approval, columns: number): string[] {
  const left = paths.length - LIMITS.cli.changedPaths;
  return [
    ...paths.slice(0, LIMITS.cli.changedPaths).flatMap((path) => proseRows(`Changed: ${visibleLine(path)}`, columns)),
    ...(left > 0 ? proseRows(`and ${counted(left, "more path")}`, columns) : []),
  ];
}

const oneLine = (text: string): string => expandTabs(visibleProse(text)).replace(/\s+/g, " ").trim();

function factsOf(offer: Approval): string[] {
  const votes = offer.approved_by.length > 0 ? `; so far ${offer.approved_by.map(visibleLine).join(", ")}` : "";
  const expiry = offer.expires_at && durationOf(Date.parse(offer.expires_at) - Date.now());
  return [
    offer.reason === "outcome_unknown" && "It may have done all, part or none of its work. Check before you answer.",
    `Held: ${oneLine(offer.explanation)}`,
    offer.suggested_rule && `Always allow would add the rule: ${visibleLine(offer.suggested_rule)}`,
    offer.approvals_needed > 1 && `Needs ${offer.approvals_needed} approvers${votes}.`,
    expiry && `Expires in ${expiry}, which counts as a rejection.`,
  ].filter((fact) => typeof fact === "string");
}

export interface CardOptions {
  columns: number;
  /** Off under a transcript, where the agent's words stand just above. */
  withRationale?: boolean;
  title?: string;
}

export function cardOf(offer: Approval, { columns, withRationale, title = titleOf(offer) }: CardOptions): string[] {
  const [first = "", ...rest] = wrap(title, columns - 2).map(style.bold);
  const rationale = withRationale && offer.rationale && clip(oneLine(offer.rationale), MAX_RATIONALE_COLUMNS);
  return [
    edge("╭", first),
    ...rest.map((row) => edge("│", row)),
    ...(rationale ? proseRows(`The agent says: ${rationale}`, columns, style.dim) : []),
    edge("│"),
    ...callRows(offer, columns),
    ...exhibitRows(offer, columns),
    edge("│"),
    ...proseRows(`In: ${visibleLine(offer.cwd)}`, columns),
    ...changedRows(offer, columns),
    ...factsOf(offer).flatMap((fact) => proseRows(fact, columns)),
    edge("╰", style.dim(clip(`${shortId(offer.id)} of ${shortId(offer.execution_id)}`, columns - 2))),
  ];
}

/** The commands that decide an offer, ready to paste into a script. */
export function decisionCommandsOf({ id, binding }: Approval): string[] {
  return ["approve", "skip", "reject"].map((verb) => `holdfast ${verb} ${id} --binding ${quoted(binding)}`);
}
