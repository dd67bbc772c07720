// Puts the agent's question to a person.
import type { Approval } from "../../client/index.js";
import { readQuestion } from "../../domain/question.js";
import { choose, editInEditor, type PromptContext, readLine } from "../terminal/prompts.js";

type Reply = { action: "answer"; comment: string } | { action: "skip" };

/** A number stands for that option, unless it is itself one. */
export function resolveAnswer({ args }: Approval, typed: string): string {
  const { options } = readQuestion(args);
  const text = typed.trim();
  return (/^\d+$/.test(text) && !options.includes(text) && options[Number(text) - 1]) || text;
}

/** It opens on a line of text and not on keys, so that a person who just starts to type picks nothing by mistake. */
export async function askForAnswer(context: PromptContext, approval: Approval, draft = ""): Promise<Reply> {
  const what =
    readQuestion(approval.args).options.length > 0 ? "an option's number, or your own answer" : "your answer";
  for (;;) {
    const typed = await readLine(context, `Type ${what}. Enter sends it, Esc has more choices.`, draft);
    if (typed?.trim()) return { action: "answer", comment: resolveAnswer(approval, typed) };
    if (typed !== undefined) continue;

    const pick = await choose(context, "", [
      { key: "s", label: "skip, and let the agent decide", value: "skip" },
      { key: "e", label: "answer in your editor", value: "edit" },
      { key: "esc", label: "back", value: "back", also: ["escape"] },
    ]);
    if (pick === "skip") return { action: "skip" };
    const written = pick === "edit" ? (await editInEditor(context.keyboard, draft, "answer.md")).trim() : "";
    if (written) return { action: "answer", comment: written };
  }
}
