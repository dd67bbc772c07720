// Puts the agent's question to a person.
import type { Approval } from "../../client/index.js";
import { markOptions, readQuestion } from "../../domain/question.js";
import { choose, editInEditor, type PromptContext, readDraft } from "../terminal/prompts.js";

type Reply = { action: "answer"; comment: string } | { action: "skip" };

/** An option's mark stands for that option, unless it is itself one. */
export function resolveAnswer({ args }: Approval, typed: string): string {
  const { options } = readQuestion(args);
  const text = typed.trim();
  return (!options.includes(text) && options[markOptions(options).indexOf(text.toLowerCase())]) || text;
}

/** It opens on a line of text and not on keys, so that a person who just starts to type picks nothing by mistake. */
export async function askForAnswer(context: PromptContext, approval: Approval, initial = ""): Promise<Reply> {
  const [mark] = markOptions(readQuestion(approval.args).options);
  const what = mark ? `an option's ${mark === "1" ? "number" : "letter"}, or your own answer` : "your answer";
  for (let draft = initial; ; ) {
    const { text, key } = await readDraft(context, `Type ${what}. Enter sends it, Esc has more choices.`, draft);
    draft = text;
    if (key === "enter" && text.trim()) return { action: "answer", comment: resolveAnswer(approval, text) };
    if (key === "enter") continue;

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
