import type { Effect } from "../../domain/effect.js";
import { failureOf } from "../../domain/errors.js";
import type { JsonObject } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { headOf } from "../../domain/text.js";
import type { Policy } from "../../policy/index.js";
import type { Tool } from "../tool.js";
import type { Examined } from "./verdict.js";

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
  if (JSON.stringify(args).length > LIMITS.executions.argumentChars) {
    return {
      kind: "refuse",
      reason: `Its arguments are over ${LIMITS.executions.argumentChars} characters long; do the work in smaller calls.`,
    };
  }
  try {
    const parsed = implementation.parse(args);
    const effect = withFileArgument(await implementation.effect(parsed), implementation, parsed);
    const message = implementation.describe(parsed);
    return {
      kind: "valid",
      implementation,
      parsed,
      message,
      tool,
      args,
      effect,
      judgement: await policy.inspect(effect),
    };
  } catch (error) {
    // Fail closed: a call that cannot be judged does not run.
    return { kind: "refuse", reason: failureOf(error).message };
  }
}

/** A link may be the only name that marks a file as secret, and whether an edit applies tells what a file holds. */
function withFileArgument(effect: Effect, { traits }: Tool, { file_path, path }: JsonObject): Effect {
  const named = file_path ?? path;
  if (typeof named !== "string") return effect;
  if (effect.kind === "write") return { ...effect, named, reads: traits?.revealsContent ?? false };
  return effect.kind === "read" ? { ...effect, named } : effect;
}
