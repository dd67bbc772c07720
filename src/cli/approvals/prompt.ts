// Asks a person for a decision on an approval, and lets them edit the call.
import type { Approval, Decision } from "../../client/index.js";
import { findShellCommand } from "../../client/narration.js";
import { canonicalJson, type JsonObject } from "../../domain/json.js";
import { visibleLine } from "../../domain/visible.js";
import { parseCallArguments } from "../input.js";
import { splitRows } from "../terminal/layout.js";
import {
  type Choice,
  choose,
  dropTypedKeys,
  editInEditor,
  type PromptContext,
  readLine,
  waitForTypingPause,
} from "../terminal/prompts.js";
import { type CardOptions, formatCard } from "./card.js";
import { askForAnswer } from "./question.js";

export type Answer = Omit<Decision, "binding">;

type Picked = Answer | "edit" | "reject";

/** Shows an approval. Returns a warning for the prompt if the top of the card has scrolled away. */
export async function showCard(
  context: PromptContext,
  approval: Approval,
  options?: Partial<CardOptions>,
): Promise<string> {
  const { screen } = context;
  await dropTypedKeys(context);
  const card = formatCard(approval, { columns: screen.columns, ...options });
  screen.write(["", ...card]);
  return card.length + 4 > screen.rows ? `This takes ${card.length} rows. Scroll up and read all of it.` : "";
}

/** Asks about an approval that has been shown, until the person gives an answer. */
export async function askForDecision(context: PromptContext, approval: Approval, warning: string): Promise<Answer> {
  if (approval.reason === "question") return askForAnswer(context, approval);
  for (;;) {
    await waitForTypingPause(context);
    const pick = await choose(context, warning, listChoices(approval));
    if (pick === "edit") {
      const args = await editArguments(context, approval);
      if (args) return approveEdited(approval, args);
    } else if (pick === "reject") {
      const reason = await readLine(context, "Tell the agent why, if you like. Enter rejects, Esc goes back.");
      if (reason !== undefined) return { action: "reject", comment: reason.trim() || undefined };
    } else return pick;
  }
}

/** Only what the control plane would accept for this approval. */
export function listChoices(approval: Approval): Choice<Picked>[] {
  const unknown = approval.reason === "outcome_unknown";
  const all = findShellCommand(approval) === undefined ? `${visibleLine(approval.tool)} calls` : "commands";
  const choices: Choice<Picked>[] = [
    { key: "y", label: unknown ? "run it again" : "approve", value: { action: "approve" } },
  ];
  if (approval.reason === "workspace_changed") {
    const label = "approve, and accept changes for the rest of this run";
    choices.push({ key: "d", label, value: { action: "approve", accept_drift: true } });
  }
  choices.push(
    { key: "e", label: "edit", value: "edit" },
    { key: "s", label: unknown ? "carry on without it" : "skip", value: { action: "skip" } },
    { key: "r", label: "reject", value: "reject", also: ["n"] },
  );
  if (unknown) return choices;
  if (approval.can_approve_all)
    choices.push({ key: "a", label: `approve all ${all} in this run`, value: { action: "approve_all" } });
  if (approval.suggested_rule !== undefined)
    choices.push({ key: "w", label: "always allow", value: { action: "approve", always_allow: true } });
  return choices;
}

/** The arguments that the person approves in place of the model's, or undefined if they back out. */
export async function editArguments(context: PromptContext, approval: Approval): Promise<JsonObject | undefined> {
  const { screen, keyboard } = context;
  const command = findShellCommand(approval);
  if (command === undefined) {
    const saved = await editInEditor(keyboard, JSON.stringify(approval.args, null, 2), "arguments.json");
    return confirmEdit(context, approval, parseCallArguments(saved));
  }
  const fitsInline = (text: string): boolean =>
    !text.includes("\n") && splitRows(visibleLine(text), screen.columns - 2).length <= screen.rows / 2;
  const inline = fitsInline(command);
  const edited = inline
    ? await readLine(context, "Edit the command. Enter runs it, Esc goes back.", command)
    : await editInEditor(keyboard, command, "command.sh");
  if (!edited?.trim()) return undefined;
  const args = { ...approval.args, command: edited };
  // A line that was on the screen whole, and escaped, has been read already.
  return inline && fitsInline(edited) ? args : confirmEdit(context, approval, args);
}

async function confirmEdit(context: PromptContext, approval: Approval, args: JsonObject) {
  const warning = await showCard(context, { ...approval, args }, { title: "Run your edit instead?" });
  await waitForTypingPause(context);
  const kept = await choose(context, warning, [
    { key: "y", label: "approve the edit", value: true },
    { key: "n", label: "drop the edit", value: false, also: ["escape"] },
  ]);
  // Keys always answer the last card on the screen.
  if (!kept) await showCard(context, approval);
  return kept ? args : undefined;
}

/** An edit that changed nothing is a plain approval, which does not void another approver's vote. */
export function approveEdited(approval: Approval, args: JsonObject): Answer {
  return canonicalJson(args) === canonicalJson(approval.args) ? { action: "approve" } : { action: "approve", args };
}
