// A question is a call to `ask_user`. It is held like a command, and the answer is its result: nothing is cleared to run.
import type { ApprovalTerms } from "./effect.js";
import type { JsonObject } from "./json.js";

export const ASK_USER = "ask_user";

/** An answer lets nothing run, so policy's rules on approvers do not apply to it. */
export const QUESTION_TERMS: ApprovalTerms = { approvers: 1, notSubmitter: false, grantable: false };

export interface Question {
  text: string;
  /** Suggestions. Any text is an answer. */
  options: string[];
}

/** Reads the arguments of an approval whose reason is `question`. The tool has validated them. */
export function readQuestion({ question, options }: JsonObject): Question {
  return { text: String(question), options: Array.isArray(options) ? options.map(String) : [] };
}
