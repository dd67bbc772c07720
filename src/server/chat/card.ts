// What a chat message says and which buttons it has, whatever the service.
import type { Approval } from "../../api/approvals.js";
import type { ExecutionSummary } from "../../api/executions.js";
import { describeDecision, formatApprovalQuestion, referToCall, splitArguments } from "../../client/narration.js";
import { OWNER_NAME } from "../../control/tokens.js";
import { readQuestion } from "../../domain/question.js";
import type { DecisionRecord } from "../../domain/records.js";
import type { Exhibit } from "../../domain/schemas.js";
import { firstChars } from "../../domain/text.js";
import { visible, visibleCode, visibleLine, visibleProse, visibleSummary } from "../../domain/visible.js";

/** An action, or the number of a question's option, from 1. */
export type Choice = "approve" | "skip" | "reject" | `${number}`;

export interface Button {
  label: string;
  choice: Choice;
}

/** All of its texts may hold a model's words. A service shows them as they are, and never as markup. */
export interface Card {
  /** The id of the approval or execution that it is about. */
  key: string;
  title: string;
  /** The call, question or result. It is set apart, so that it cannot pass for the lines below. */
  quote: string;
  /** What the approval covers besides the call. A card has all of them whole, or none. Each text is set apart too. */
  exhibits?: Pick<Exhibit, "title" | "text">[];
  lines: string[];
  buttons: Button[];
  url: string;
  isWaiting: boolean;
}

/** What a service shows whole. */
export interface Room {
  bytes: number;
  resultBytes: number;
  quoteLines: number;
  buttons: number;
}

export interface ApprovalView {
  approval: Approval;
  execution: ExecutionSummary;
  decisions: DecisionRecord[];
  url: string;
  /** What the message's readers could do. The press is checked again. */
  may: { approve: boolean; decline: boolean };
}

export interface EndedView {
  execution: ExecutionSummary;
  result: string | null;
  /** The result is a plan that nobody has decided. */
  isOpenPlan: boolean;
  url: string;
}

const SKIP: Button = { label: "Skip", choice: "skip" };
const REJECT: Button = { label: "Reject", choice: "reject" };
const PLAIN_LABEL = /^[\p{L}\p{N} .,'-]{1,24}$/u;
const SHORTEST_LINE_BYTES = 40;

const CLOSED_TITLES: Partial<Record<Approval["state"], string>> = {
  cancelled: "No longer asked: the run has ended",
  replaced: "No longer asked: a newer request replaces this one",
};
const ENDED_TITLES: Partial<Record<ExecutionSummary["phase"], string>> = {
  COMPLETED: "The run completed",
  CANCELLED: "The run was cancelled",
  TERMINATED: "The run hit a limit",
};

export function buildApprovalCard(view: ApprovalView, room: Room): Card {
  const { approval, execution, decisions, url } = view;
  const place = describePlace(approval);
  const context = [
    ...(approval.rationale ? [`The agent says: ${visibleSummary(approval.rationale)}`] : []),
    describeTask(execution),
  ];
  const card = { key: approval.id, url, isWaiting: approval.state === "open" };
  const decision = card.isWaiting ? undefined : decisions.at(-1);
  const quote = formatQuote({ ...approval, args: decision?.editedArgs ?? approval.args });

  if (!card.isWaiting) {
    const by = decision?.action.startsWith("approve") ? approval.approved_by.join(" and ") : decision?.actorName;
    const words =
      decision &&
      describeDecision({ action: decision.action, state: approval.state, by: by ?? "" }, decision.editedArgs !== null)
        .words;
    const comment = decision?.comment
      ? [`${visibleLine(decision.actorName)}: ${visibleSummary(decision.comment)}`]
      : [];
    const title = CLOSED_TITLES[approval.state] ?? words ?? approval.state;
    return { ...card, title, buttons: [], ...fit(quote, [...comment, place, ...context], room) };
  }

  const facts = [place, ...listFacts(approval)];
  const exhibits = (approval.exhibits ?? []).map(({ title, text }) => ({
    title: visibleLine(title),
    text: text.split("\n").map(visibleCode).join("\n"),
  }));
  const covered = joinCovered(quote, exhibits);
  const left = room.bytes - measure([covered, ...facts].join("\n"));
  const obstacle = findObstacle(approval, covered, left >= 0 && covered.split("\n").length <= room.quoteLines);
  const buttons = listButtons(view, obstacle === undefined).slice(0, room.buttons);
  const title = formatTitle(approval);
  if (obstacle)
    return { ...card, title, buttons, ...fit(quote, [obstacle, place, ...context, ...facts.slice(1)], room) };
  return { ...card, title, buttons, quote, exhibits, lines: [...facts, ...fitLines(context, left)] };
}

export function buildEndedCard({ execution, result, isOpenPlan, url }: EndedView, room: Room): Card {
  const quote = visibleProse(firstChars(execution.error?.message ?? result ?? "", room.resultBytes + 1));
  const lines = [describeTask(execution), describePlace(execution)];
  const content = fit(quote, lines, { bytes: room.resultBytes, quoteLines: Number.POSITIVE_INFINITY });
  const title = isOpenPlan
    ? "A plan waits for a decision on the page"
    : (ENDED_TITLES[execution.phase] ?? "The run failed");
  return { key: execution.id, title, ...content, buttons: [], url, isWaiting: false };
}

function formatTitle(approval: Approval): string {
  if (approval.reason === "question") return "The agent has a question";
  if (approval.reason === "outcome_unknown") return `Nobody saw ${referToCall(approval)} end. Run it again?`;
  return formatApprovalQuestion(approval);
}

/** The whole call, with every argument. */
function formatQuote(approval: Approval): string {
  if (approval.reason === "question") return visibleProse(readQuestion(approval.args).text);
  return visible(listCallLines(approval).join("\n"));
}

function listCallLines(approval: Approval): string[] {
  const { command = approval.tool, others } = splitArguments(approval);
  return [command, ...others.map(([name, value]) => `# with ${JSON.stringify(name)}: ${JSON.stringify(value)}`)];
}

const joinCovered = (call: string, exhibits: Card["exhibits"] = []): string =>
  [call, ...exhibits.flatMap(({ title, text }) => [`${title}:`, text])].join("\n");

/** Someone who works alone is the owner, and needs no telling. */
const describeTask = ({ title, submitted_by: by }: ExecutionSummary): string =>
  `Task${by === OWNER_NAME ? "" : ` from ${visibleLine(by)}`}: ${visibleSummary(title)}`;

function describePlace({ repository, branch }: Pick<Approval, "repository" | "branch">): string {
  return `In: ${visibleLine(repository ?? "a workspace of its own")}${branch ? `, on ${visibleLine(branch)}` : ""}`;
}

/** What a person must have read before saying yes. */
function listFacts(approval: Approval): string[] {
  if (approval.reason === "question") {
    const options = readQuestion(approval.args).options.map(
      (option, index) => `${index + 1}. ${visibleSummary(option)}`,
    );
    return [...options, "Any answer can be given on the page."];
  }
  const { approvals_needed: needed, approved_by: voters, expires_at: expiry } = approval;
  return [
    approval.reason === "outcome_unknown" && "It may have done all, part or none of its work.",
    `Held: ${visibleSummary(approval.explanation)}`,
    ...(approval.changed_paths ?? []).map((path) => `Changed: ${visibleLine(path)}`),
    needed > 1 && `Approvals: ${voters.length} of ${needed}${voters.map((name) => `, ${visibleLine(name)}`).join("")}`,
    expiry && `Expires at ${expiry.slice(0, 16).replace("T", " ")} UTC.`,
  ].filter((fact) => typeof fact === "string" && fact !== "") as string[];
}

/** Why saying yes takes the page, if it does. */
function findObstacle(approval: Approval, covered: string, fits: boolean): string | undefined {
  const isQuestion = approval.reason === "question";
  const advice = `Open the page to ${isQuestion ? "answer" : "approve"}`;
  if (!fits) return `${advice}: it is too long to show whole here.`;
  if (JSON.stringify([approval.args, approval.exhibits]).includes("[masked:"))
    return `${advice}: part of it is masked.`;
  const original = joinCovered(listCallLines(approval).join("\n"), approval.exhibits);
  if (!isQuestion && covered !== original) return `${advice}: it has hidden characters.`;
  return undefined;
}

function listButtons({ approval, may }: ApprovalView, isWhole: boolean): Button[] {
  const isQuestion = approval.reason === "question";
  const accepting: Button[] = isQuestion
    ? readQuestion(approval.args).options.map((option, index) => ({
        label: PLAIN_LABEL.test(option) ? `${index + 1}. ${option}` : `Option ${index + 1}`,
        choice: `${index + 1}`,
      }))
    : [{ label: approval.reason === "outcome_unknown" ? "Run again" : "Approve", choice: "approve" }];
  const declining = isQuestion ? [SKIP] : [SKIP, REJECT];
  return [...(isWhole && may.approve ? accepting : []), ...(may.decline ? declining : [])];
}

/** Cuts a card that approves nothing down to size. The lines may take half of it. */
function fit(quote: string, lines: string[], { bytes, quoteLines }: Pick<Room, "bytes" | "quoteLines">) {
  const kept = fitLines(lines, Math.max(bytes / 2, bytes - measure(quote)));
  const rows = quote.split("\n");
  const head = rows.length > quoteLines ? `${rows.slice(0, quoteLines).join("\n")}…` : quote;
  return { quote: clip(head, bytes - measure(kept.join("\n"))), lines: kept };
}

/** Earlier lines are served first. */
function fitLines(lines: string[], bytes: number): string[] {
  const kept: string[] = [];
  for (const line of lines) {
    const left = bytes - measure([...kept, ""].join("\n"));
    if (left < Math.min(measure(line), SHORTEST_LINE_BYTES)) break;
    kept.push(clip(line, left));
  }
  return kept;
}

function clip(text: string, bytes: number): string {
  if (text.length <= bytes && measure(text) <= bytes) return text;
  let [kept, left] = ["", bytes - measure("…")];
  for (const character of text) {
    left -= measure(character);
    if (left < 0) break;
    kept += character;
  }
  return `${kept}…`;
}

/** Bytes on the way to a phone: as JSON, in which ntfy also escapes `<`, `>` and `&`, and with a mark on each line. */
const measure = (text: string): number => Buffer.byteLength(JSON.stringify(text.replace(/[<>&\n]/g, "\0"))) - 2;
