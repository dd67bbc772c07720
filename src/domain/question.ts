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

const LETTERS = "abcdefghijklmnopqrstuvwxyz";

/** What a person types to pick each option. Among "2", "4" and "8 workers", a typed 3 must not pick the third. */
export function markOptions(options: string[]): string[] {
  const hasNumbers = options.some((option) => /^\s*v?\d/i.test(option));
  return options.map((_, index) =>
    hasNumbers ? LETTERS.charAt(index % LETTERS.length).repeat(1 + index / LETTERS.length) : String(index + 1),
  );
}
