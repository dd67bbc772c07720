// Checks a value against a JSON Schema from a user, an MCP server or an extension. No `$ref` is ever fetched.
import { Ajv, type ErrorObject, type FuncKeywordDefinition, type Options, type ValidateFunction } from "ajv";
import { Ajv2019 } from "ajv/dist/2019.js";
import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";
import { errorMessage } from "../../domain/errors.js";
import { canonicalJson, type Json, type JsonObject } from "../../domain/json.js";
import { toLinearRegExp } from "../../domain/linear-regexp.js";
import { firstChars } from "../../domain/text.js";
import { type Job, JobLimitError, type JobOptions, runJob } from "./job.js";

const MAX_VIOLATIONS = 10;
const MAX_VIOLATION_CHARS = 2000;
const MAX_CAUSE_CHARS = 500;
const DEFAULT_DIALECT = "json-schema.org/draft/2020-12/schema";

type Dialect = new (options: Options) => Ajv;

const DIALECTS = new Map<string, Dialect>([
  [DEFAULT_DIALECT, Ajv2020],
  ["json-schema.org/draft/2019-09/schema", Ajv2019],
  ["json-schema.org/draft-07/schema", Ajv],
  ["json-schema.org/draft-06/schema", Ajv],
]);

const OPTIONS: Options = { strict: false, allErrors: true, logger: false, ownProperties: true };

/** Ajv wants `code` only to write validators out as source. */
const regExp = Object.assign((source: string, flags: string) => toLinearRegExp(new RegExp(source, flags)), {
  code: "",
});

/** Ajv's own compares each pair of objects. */
const UNIQUE_ITEMS: FuncKeywordDefinition = {
  keyword: "uniqueItems",
  type: "array",
  errors: false,
  error: { message: "must NOT have duplicate items" },
  validate: (unique: boolean, items: Json[]) => !unique || new Set(items.map(canonicalJson)).size === items.length,
};

interface SchemaCheck {
  schema: JsonObject;
  /** Without one, the schema itself is checked against its draft. `name` stands for it in each violation. */
  subject?: { name: string; value: Json };
}

/** `unusable` is a clause that says why the schema gave no answer. */
export type SchemaReport = { violations: string[] } | { unusable: string };

const findDialect = ({ $schema = DEFAULT_DIALECT }: JsonObject): Dialect | undefined =>
  DIALECTS.get(String($schema).replace(/^https?:\/\/|#$/g, ""));

/** Each compiles its draft's own schema once, which is most of the cost of checking a small schema. */
const draftValidators = new Map<Dialect, Ajv>();

function loadDraftValidator(Validator: Dialect): Ajv {
  let validator = draftValidators.get(Validator);
  if (!validator) {
    validator = new Validator(OPTIONS).removeKeyword("uniqueItems").addKeyword(UNIQUE_ITEMS);
    validator.validateSchema({});
    draftValidators.set(Validator, validator);
  }
  return validator;
}

function compile(schema: JsonObject, { checksDraft }: { checksDraft: boolean }): ValidateFunction {
  const Validator = findDialect(schema);
  if (!Validator) throw new Error("its $schema is not draft 6, 7, 2019-09 or 2020-12");
  // Ajv's `$async` would make validation return a promise, which reads as "valid".
  const { $schema: _dialect, $async: _async, ...rules } = schema;
  if (checksDraft) loadDraftValidator(Validator).validateSchema(rules, true);
  // An instance of its own, since it keeps every `$id`, and may be stopped halfway.
  const validator = new Validator({ ...OPTIONS, validateSchema: false, code: { regExp } });
  formats.default(validator.removeKeyword("uniqueItems").addKeyword(UNIQUE_ITEMS));
  for (const [name, format] of Object.entries(validator.formats)) {
    if (format instanceof RegExp) validator.addFormat(name, toLinearRegExp(format).test);
  }
  return validator.compile(rules);
}

function formatViolation(name: string, { instancePath, message, params }: ErrorObject): string {
  const detail: unknown = params.additionalProperty ?? params.unevaluatedProperty ?? params.allowedValues;
  const text = `${name}${instancePath} ${message}${detail === undefined ? "" : ` (${JSON.stringify(detail)})`}`;
  return firstChars(text, MAX_VIOLATION_CHARS);
}

const compiled = new WeakMap<JsonObject, ValidateFunction>();

export const schemaJob: Job<SchemaCheck, SchemaReport> = {
  name: "schema",
  run({ schema, subject }) {
    try {
      const validate = (subject && compiled.get(schema)) ?? compile(schema, { checksDraft: !subject });
      compiled.set(schema, validate);
      if (!subject || validate(subject.value)) return { violations: [] };
      const errors = (validate.errors ?? []).slice(0, MAX_VIOLATIONS);
      return { violations: errors.map((error) => formatViolation(subject.name, error)) };
    } catch (error) {
      const cause =
        error instanceof RangeError ? "it nests too deeply, or its $ref goes in a circle" : errorMessage(error);
      return { unusable: firstChars(cause, MAX_CAUSE_CHARS) };
    }
  },
};

/** Bounded in time and memory, whatever the schema and the value. */
export async function checkAgainstSchema(check: SchemaCheck, options?: JobOptions): Promise<SchemaReport> {
  const Validator = findDialect(check.schema);
  // This fixed cost alone would send a first check to another process.
  if (Validator && !check.subject) loadDraftValidator(Validator);
  return runJob(schemaJob, check, options).catch((error: unknown) => {
    if (error instanceof JobLimitError) return { unusable: `checking it ${error.message}` };
    throw error;
  });
}
