import { Ajv, type ErrorObject, type Options, type ValidateFunction } from "ajv";
import { Ajv2019 } from "ajv/dist/2019.js";
import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";
import { errorMessage, HoldfastError } from "../domain/errors.js";
import { isJsonObject, type Json, type JsonObject } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import { firstChars } from "../domain/text.js";
import type { Tool } from "./tool.js";

const MAX_ERRORS_SHOWN = 10;
const DEFAULT_DIALECT = "json-schema.org/draft/2020-12/schema";

const DIALECTS = new Map<string, new (options: Options) => Ajv>([
  [DEFAULT_DIALECT, Ajv2020],
  ["json-schema.org/draft/2019-09/schema", Ajv2019],
  ["json-schema.org/draft-07/schema", Ajv],
  ["json-schema.org/draft-06/schema", Ajv],
]);

function compile(schema: JsonObject): ValidateFunction {
  const refuse = (cause: string): HoldfastError =>
    new HoldfastError("invalid_request", `The output schema cannot be used: ${cause}.`);
  if (JSON.stringify(schema).length > LIMITS.executions.outputSchemaChars) {
    throw refuse(`it is longer than ${LIMITS.executions.outputSchemaChars} characters; send a smaller one`);
  }
  // Ajv's `$async` would make validation return a promise, which reads as "valid".
  const { $schema: dialect = DEFAULT_DIALECT, $async: _async, ...rules } = schema;
  const Validator = DIALECTS.get(String(dialect).replace(/^https?:\/\/|#$/g, ""));
  if (!Validator) throw refuse("its $schema is not draft 6, 7, 2019-09 or 2020-12; name one of those");
  const validator = new Validator({ strict: false, allErrors: true, logger: false, ownProperties: true });
  formats.default(validator);
  try {
    return validator.compile(rules);
  } catch (error) {
    throw refuse(`${firstChars(errorMessage(error), 500)}; correct it and try again`);
  }
}

/** Throws `invalid_request` unless results can be validated against the schema. No `$ref` is ever fetched. */
export function checkOutputSchema(schema: JsonObject): void {
  compile(schema);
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

function formatSchemaError({ instancePath, message, params }: ErrorObject): string {
  const detail: unknown = params.additionalProperty ?? params.unevaluatedProperty ?? params.allowedValues;
  return `result${instancePath} ${message}${detail === undefined ? "" : ` (${JSON.stringify(detail)})`}`;
}

/** The `inputSchema` and `parse` of `submit_result`. */
export function resultArguments(schema: JsonObject): Pick<Tool, "inputSchema" | "parse"> {
  let validate: ValidateFunction | undefined;
  return {
    inputSchema: toInputSchema(schema),
    parse({ result }) {
      if (result === undefined) throw new HoldfastError("invalid_arguments", "Put the result under the key `result`.");
      validate ??= compile(schema);
      if (validate(result)) return { result };
      const errors = (validate.errors ?? []).slice(0, MAX_ERRORS_SHOWN).map(formatSchemaError);
      throw new HoldfastError("invalid_arguments", `The result does not fit the schema: ${errors.join("; ")}.`);
    },
  };
}
