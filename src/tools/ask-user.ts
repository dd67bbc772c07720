import { z } from "zod";
import { LIMITS } from "../domain/limits.js";
import { ASK_USER } from "../domain/question.js";
import { type BuiltInTool, defineArguments, runAgain, type ToolBehavior } from "./tool.js";

const words = (maxChars: number) => z.string().max(maxChars).regex(/\S/, "It is empty");

const askArguments = z.strictObject({
  question: words(LIMITS.questions.textChars).describe("One question, which makes sense to someone who reads only it."),
  options: z
    .array(words(LIMITS.questions.optionChars))
    .max(LIMITS.questions.options)
    .nullish()
    .describe("Likely answers, the one that you recommend first. The user may also write their own."),
});

const behavior: ToolBehavior<z.infer<typeof askArguments>> = {
  description:
    "Ask the user a question, and wait for the answer. The wait may be long, so ask only what you cannot find out yourself and where a wrong guess would be costly. Do not use it to ask for permission to make a call, or whether a plan is good. Make no change in the same reply.",
  ...defineArguments(askArguments),
  describe: ({ question }) => `Ask: ${question.trim().replace(/\s+/g, " ")}`,
  effect: () => ({ kind: "none" }),
  run() {
    throw new Error("A question is never cleared to run: the answer settles it.");
  },
  recover: runAgain,
};

/** The pipeline holds every call to it, and `control/approvals.ts` records the answer as the call's result. */
export const askUserTool: BuiltInTool = {
  name: ASK_USER,
  // Not `readOnly`: an engine that repeats the call gets the recorded answer, and the person is not asked twice.
  traits: { readOnly: false, changesFiles: "never" },
  create: ({ agent }) => (agent.questions ? behavior : undefined),
};
