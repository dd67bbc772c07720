// Schemas that a model wrote are evaluated in the worker, so only keywords whose cost is bounded are taken.
import { Ajv, type ValidateFunction } from "ajv";
import { errorMessage as messageOf } from "../domain/errors.js";
import { isJsonObject, type Json, type JsonObject } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import { firstChars as headOf } from "../domain/text.js";
import { fault } from "./fault.js";

const PLAIN_KEYWORDS = [
  ...["type", "title", "description", "default", "examples", "enum", "const", "required"],
  ...["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "minItems", "maxItems"],
];
const NESTING_KEYWORDS = ["properties", "additionalProperties", "items", "anyOf"];

const compile = (schema: JsonObject): ValidateFunction =>
  new Ajv({ strict: false, logger: false, ownProperties: true }).compile(schema);

function checkKeywords(schema: Json, at: string, depth: number): void {
  if (typeof schema === "boolean") return;
  if (!isJsonObject(schema)) throw fault(`${at} must be a JSON Schema, such as {"type": "string"}.`);
  if (depth > LIMITS.extensions.schemaDepth)
    throw fault(`${at} is nested more than ${LIMITS.extensions.schemaDepth} deep; flatten it.`);
  for (const [keyword, value] of Object.entries(schema)) {
    if (PLAIN_KEYWORDS.includes(keyword)) continue;
    if (!NESTING_KEYWORDS.includes(keyword)) {
      const known = [...PLAIN_KEYWORDS, ...NESTING_KEYWORDS].join(", ");
      throw fault(`${at} uses ${headOf(keyword, 40)}; check that in the code instead, and use only ${known}.`);
    }
    if (keyword === "properties" || keyword === "anyOf") {
      for (const [name, inner] of Object.entries(value ?? {})) checkKeywords(inner, `${at}.${name}`, depth + 1);
    } else checkKeywords(value, `${at}.${keyword}`, depth + 1);
  }
}

export function checkSchema(schema: JsonObject, at: string): void {
  if (JSON.stringify(schema).length > LIMITS.extensions.schemaChars) {
    throw fault(`${at} is longer than ${LIMITS.extensions.schemaChars} characters; shorten it.`);
  }
  // Providers refuse any other tool schema, and would then refuse every request of the session.
  if (schema.type !== "object" || "anyOf" in schema || "enum" in schema || "const" in schema) {
    throw fault(`${at} must have "type": "object" at its top, and no anyOf, enum or const there.`);
  }
  checkKeywords(schema, at, 0);
  try {
    compile(schema);
  } catch (error) {
    throw fault(`${at} is not a valid JSON Schema (${headOf(messageOf(error), 300)}); correct it.`);
  }
}

/** `schema` has passed `checkSchema`. `what` names the value in the error. */
export function checkValue(schema: JsonObject | undefined, value: JsonObject, what: string): void {
  const validate = schema && compile(schema);
  if (!validate || validate(value)) return;
  const faults = (validate.errors ?? []).slice(0, 5).map(({ instancePath, message, params }) => {
    const detail: unknown = params.additionalProperty ?? params.allowedValues;
    return `${what}${instancePath} ${message}${detail === undefined ? "" : ` (${JSON.stringify(detail)})`}`;
  });
  throw fault(`The ${what} does not fit its schema: ${headOf(faults.join("; "), 1000)}.`);
}
