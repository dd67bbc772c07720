import { failureOf } from "../../domain/errors.js";
import type { JsonObject } from "../../domain/json.js";
import { headOf } from "../../domain/text.js";
import type { Policy } from "../../policy/index.js";
import type { Tool } from "../tool.js";
import type { Examined } from "./verdict.js";

const MAX_ARGUMENT_CHARS = 8_000_000;

export type Examination =
  | ({ kind: "valid"; implementation: Tool; parsed: JsonObject; message: string } & Examined)
  | { kind: "refuse"; reason: string };

/** The first two stages of the pipeline: validate, then ask policy. */
export async function examine(
  tools: readonly Tool[],
  policy: Policy,
  tool: string,
  args: JsonObject,
): Promise<Examination> {
  const implementation = tools.find(({ name }) => name === tool);
  if (!implementation) {
    const names = tools.map(({ name }) => name).join(", ");
    return {
      kind: "refuse",
      reason: `There is no tool named ${JSON.stringify(headOf(tool, 100))}. Use one of: ${names}.`,
    };
  }
  if (JSON.stringify(args).length > MAX_ARGUMENT_CHARS) {
    return {
      kind: "refuse",
      reason: `Its arguments are over ${MAX_ARGUMENT_CHARS} characters long; do the work in smaller calls.`,
    };
  }
  try {
    const parsed = implementation.parse(args);
    const effect = await implementation.effect(parsed);
    const message = implementation.describe(parsed);
    return { kind: "valid", implementation, parsed, message, tool, args, effect, judgement: policy.judge(effect) };
  } catch (error) {
    // Fail closed: a call that cannot be judged does not run.
    return { kind: "refuse", reason: failureOf(error).message };
  }
}
