import { HoldfastError } from "../domain/errors.js";
import { isJsonObject, type Json, type JsonObject } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import { checkAgainstSchema } from "./jobs/schema.js";
import type { Tool } from "./tool.js";

/** Throws `invalid_request` unless results can be validated against the schema. */
export async function checkOutputSchema(schema: JsonObject): Promise<void> {
  const refuse = (cause: string): HoldfastError =>
    new HoldfastError("invalid_request", `The output schema cannot be used: ${cause}.`);
  if (JSON.stringify(schema).length > LIMITS.executions.outputSchemaChars) {
    throw refuse(`it is longer than ${LIMITS.executions.outputSchemaChars} characters; send a smaller one`);
  }
  const report = await checkAgainstSchema({ schema });
  if ("unusable" in report) throw refuse(`${report.unusable}; correct it and try again`);
}

/** The schema's own references, corrected for its new place under `result`. Definitions move to the top. */
function rebaseReferences(value: Json): Json {
  if (Array.isArray(value)) return value.map(rebaseReferences);
  if (!isJsonObject(value)) return value;
  const entries = Object.entries(value).map(([key, inner]): [string, Json] =>
    key === "$ref" && typeof inner === "string"
      ? [key, inner.replace(/^#(?=\/|$)(?!\/(?:\$defs|definitions)\/)/, "#/properties/result")]
      : [key, rebaseReferences(inner)],
  );
  return Object.fromEntries(entries);
}

function toInputSchema(schema: JsonObject): JsonObject {
  const { $schema: _dialect, $id: _id, $defs, definitions, ...result } = rebaseReferences(schema) as JsonObject;
  return {
    type: "object",
    properties: { result },
    required: ["result"],
    ...($defs && { $defs }),
    ...(definitions && { definitions }),
  };
}

/** The arguments of `submit_result`. */
export function resultArguments(schema: JsonObject): Pick<Tool, "inputSchema" | "parse" | "validate"> {
  const refuse = (message: string): HoldfastError => new HoldfastError("invalid_arguments", message);
  return {
    inputSchema: toInputSchema(schema),
    parse({ result }) {
      if (result === undefined) throw refuse("Put the result under the key `result`.");
      return { result };
    },
    async validate({ result = null }) {
      const report = await checkAgainstSchema({ schema, subject: { name: "result", value: result } });
      if ("unusable" in report) throw refuse(`The output schema cannot judge this result: ${report.unusable}.`);
      if (report.violations.length > 0)
        throw refuse(`The result does not fit the schema: ${report.violations.join("; ")}.`);
    },
  };
}
