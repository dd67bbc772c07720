// The content of an extension's revision, and the checks on it.

import { EXTENSION_TOOLS, type Manifest } from "../api/extension-manifest.js";
import { isJsonObject, type Json, type JsonObject } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import { firstChars } from "../domain/text.js";
import { BUILT_IN_TOOLS, ENGINE_TOOL_NAMES } from "../tools/built-in.js";
import { toolError } from "../tools/files/errors.js";
import { checkAgainstSchema, type SchemaReport, schemaJob } from "../tools/jobs/schema.js";

export const ENTRY_FILE = "index.js";

const PATH = new RegExp(String.raw`^(?=.{1,${LIMITS.extensions.pathChars}}$)(?:[\w-][\w.-]*\/)*[\w-][\w.-]*\.\w+$`);

/** Holdfast's tools, whether or not a turn has them, and those that live in an engine. */
export const RESERVED_NAMES = new Set([
  ...BUILT_IN_TOOLS.map(({ name }) => name),
  ...ENGINE_TOOL_NAMES,
  ...Object.values(EXTENSION_TOOLS),
]);

/** The whole content of a revision. */
export interface Package {
  manifest: Manifest;
  files: Record<string, string>;
}

export const listTestFiles = ({ files }: Package): string[] =>
  Object.keys(files)
    .filter((path) => /(^|[./])test\.js$/.test(path))
    .sort();

/** Throws, with what to correct, unless the package can be stored and unpacked. */
export function checkPackage(content: Package): void {
  const { manifest, files } = content;
  const bytes = Buffer.byteLength(JSON.stringify(content));
  if (bytes > LIMITS.extensions.packageBytes) {
    throw toolError(
      `The package has ${bytes} bytes and the limit is ${LIMITS.extensions.packageBytes}; make it smaller.`,
    );
  }
  checkFiles(files);
  const { tools = [], panels = [], config_schema } = manifest;
  for (const [index, { name, input_schema }] of tools.entries()) {
    if (RESERVED_NAMES.has(name) || name.startsWith("mcp__"))
      throw toolError(`The name ${name} belongs to a built-in tool; choose another.`);
    if (tools.findIndex((tool) => tool.name === name) !== index)
      throw toolError(`The tool ${name} is declared twice; remove one.`);
    if (input_schema) checkSchema(input_schema, `The input_schema of ${name}`);
  }
  if (tools.length + panels.length === 0) throw toolError("The manifest has no tools and no panels; declare one.");
  if (config_schema) checkSchema(config_schema, "config_schema");
  for (const path of [...(tools.length > 0 ? [ENTRY_FILE] : []), ...panels.map(({ file }) => file)]) {
    if (!Object.hasOwn(files, path))
      throw toolError(`The manifest needs the file ${JSON.stringify(path)}; add it to files.`);
  }
}

function checkFiles(files: Package["files"]): void {
  const paths = Object.keys(files);
  if (paths.length > LIMITS.extensions.packageFiles)
    throw toolError(`A package can have ${LIMITS.extensions.packageFiles} files; merge some.`);
  const folded = paths.map((path) => path.toLowerCase());
  for (const [index, [path, text]] of Object.entries(files).entries()) {
    const quoted = JSON.stringify(firstChars(path, 220));
    if (!PATH.test(path)) {
      throw toolError(
        `${quoted} is not a path inside the package; use a relative one with an ending, like lib/parse.js.`,
      );
    }
    const own = path.toLowerCase();
    if (folded.some((other, at) => at !== index && (other === own || other.startsWith(`${own}/`)))) {
      throw toolError(`${quoted} clashes with another path of the package, letter case aside; rename it.`);
    }
    // It would reach the disk as something other than what was shown.
    if (/\p{Surrogate}/u.test(text))
      throw toolError(`${quoted} holds half of a surrogate pair; write it as an escape.`);
  }
}

// Schemas that a model wrote are evaluated in the worker, so only keywords whose cost is bounded are taken.
const PLAIN_KEYWORDS = [
  ...["type", "title", "description", "default", "examples", "enum", "const", "required"],
  ...["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "minItems", "maxItems"],
];
const NESTING_KEYWORDS = ["properties", "additionalProperties", "items", "anyOf"];

export function checkSchema(schema: JsonObject, at: string): void {
  if (JSON.stringify(schema).length > LIMITS.extensions.schemaChars) {
    throw toolError(`${at} is longer than ${LIMITS.extensions.schemaChars} characters; shorten it.`);
  }
  // Providers refuse any other tool schema, and would then refuse every request of the session.
  if (schema.type !== "object" || "anyOf" in schema || "enum" in schema || "const" in schema) {
    throw toolError(`${at} must have "type": "object" at its top, and no anyOf, enum or const there.`);
  }
  checkKeywords(schema, at, 0);
  const report = schemaJob.run({ schema });
  if ("unusable" in report) throw toolError(`${at} is not a valid JSON Schema (${report.unusable}); correct it.`);
}

function checkKeywords(schema: Json, at: string, depth: number): void {
  if (typeof schema === "boolean") return;
  if (!isJsonObject(schema)) throw toolError(`${at} must be a JSON Schema, such as {"type": "string"}.`);
  if (depth > LIMITS.extensions.schemaDepth)
    throw toolError(`${at} is nested more than ${LIMITS.extensions.schemaDepth} deep; flatten it.`);
  for (const [keyword, value] of Object.entries(schema)) {
    if (PLAIN_KEYWORDS.includes(keyword)) continue;
    if (!NESTING_KEYWORDS.includes(keyword)) {
      const known = [...PLAIN_KEYWORDS, ...NESTING_KEYWORDS].join(", ");
      throw toolError(`${at} uses ${firstChars(keyword, 40)}; check that in the code instead, and use only ${known}.`);
    }
    if (keyword === "properties" || keyword === "anyOf") {
      for (const [name, inner] of Object.entries(value ?? {})) checkKeywords(inner, `${at}.${name}`, depth + 1);
    } else checkKeywords(value, `${at}.${keyword}`, depth + 1);
  }
}

/** A schema that has passed `checkSchema` and a config are both short, so this needs no deadline. */
export function checkConfig(schema: JsonObject | undefined, config: JsonObject): void {
  if (schema) requireFit("config", schemaJob.run({ schema, subject: { name: "config", value: config } }));
}

export async function checkInput(schema: JsonObject | undefined, input: JsonObject): Promise<void> {
  if (schema) requireFit("input", await checkAgainstSchema({ schema, subject: { name: "input", value: input } }));
}

function requireFit(name: string, report: SchemaReport): void {
  const faults = "unusable" in report ? report.unusable : report.violations.join("; ");
  if (faults) throw toolError(`The ${name} does not fit its schema: ${firstChars(faults, 1000)}.`);
}
