// Fits tools' schemas to what a provider accepts. Fitting only loosens: the pipeline validates against the original.
import type { LanguageModelV3FunctionTool } from "@ai-sdk/provider";
import { isJsonObject, type Json, type JsonObject } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import type { Endpoint } from "./endpoint.js";

export interface PromptTool {
  name: string;
  description?: string | undefined;
  parameters: JsonObject;
}

const TYPES: Json[] = ["object", "array", "string", "number", "integer", "boolean", "null"];
const MAPS = ["properties", "$defs", "definitions"];
const LISTS = ["anyOf", "oneOf", "allOf"];
const NUMBERS = /^((exclusiveM|m)(in|ax)imum|m(in|ax)(Length|Items|Properties)|multipleOf)$/;
/** Keywords that tell a model something. The rest are dropped, since each provider refuses some of them. */
const KEPT_KEYWORDS: Record<string, (value: Json) => boolean> = {
  description: (value) => typeof value === "string",
  title: (value) => typeof value === "string",
  format: (value) => typeof value === "string",
  enum: (value) => Array.isArray(value) && value.length > 0,
  const: () => true,
  default: () => true,
  examples: Array.isArray,
  uniqueItems: (value) => typeof value === "boolean",
};

class UnsupportedSchemaError extends Error {}

interface FitContext {
  root: JsonObject;
  /** Gemini takes only a part of OpenAPI's dialect, and no references. */
  gemini: boolean;
  nodes: number;
}

/** Fits the tools for one model. `onLeftOut` is called once for each tool that the model cannot take. */
export function createToolFitter(onLeftOut: (name: string, reason: string) => void) {
  const fitted = new WeakMap<JsonObject, { protocol: string; tool: LanguageModelV3FunctionTool }>();
  const leftOut = new Set<string>();

  function leaveOut(name: string, reason: string): void {
    if (!leftOut.has(name)) onLeftOut(name, reason);
    leftOut.add(name);
  }

  function fitOne(tool: PromptTool, endpoint: Endpoint): LanguageModelV3FunctionTool[] {
    const known = fitted.get(tool.parameters);
    const isSame = known?.tool.name === tool.name && known.tool.description === tool.description;
    if (isSame && known.protocol === endpoint.protocol) return [known.tool];
    try {
      const made = fitTool(tool, endpoint);
      fitted.set(tool.parameters, { protocol: endpoint.protocol, tool: made });
      return [made];
    } catch (error) {
      if (!(error instanceof UnsupportedSchemaError)) throw error;
      leaveOut(tool.name, error.message);
      return [];
    }
  }

  function fit(tools: readonly PromptTool[], endpoint: Endpoint): LanguageModelV3FunctionTool[] {
    const accepted = tools.flatMap((tool) => (leftOut.has(tool.name) ? [] : fitOne(tool, endpoint)));
    const excess = endpoint.protocol === "chat" ? accepted.length - LIMITS.models.chatTools : 0;
    if (excess <= 0) return accepted;
    for (const { name } of accepted.filter(isOptionalTool).slice(-excess)) {
      leaveOut(name, `the provider takes at most ${LIMITS.models.chatTools} tools`);
    }
    return accepted.filter(({ name }) => !leftOut.has(name));
  }

  return { fit, leaveOut };
}

/** The tools of MCP servers. Without one of the others an agent could not do its work. */
export const isOptionalTool = ({ name }: { name: string }): boolean => name.startsWith("mcp__");

/** A tool's schema without the keywords that are refused at its top. The pipeline still validates against the whole. */
export function toPlainObjectSchema(whole: JsonObject): JsonObject {
  const { anyOf, oneOf, allOf, not: _not, enum: _enum, $schema: _dialect, ...schema } = whole;
  const branches = [anyOf, oneOf, allOf, schema].flat().filter(isJsonObject);
  const properties = branches.flatMap(({ properties }) => (isJsonObject(properties) ? Object.entries(properties) : []));
  return { ...schema, type: "object", properties: Object.fromEntries(properties) };
}

function fitTool(
  { name, description, parameters }: PromptTool,
  { spec, protocol }: Endpoint,
): LanguageModelV3FunctionTool {
  const context = { root: parameters, gemini: protocol === "gemini" || /gemini/i.test(spec.name), nodes: 0 };
  const top = typeof parameters.$ref === "string" ? resolveReference(parameters, parameters.$ref) : undefined;
  const { $ref: _, ...whole } = { ...(isJsonObject(top) && top), ...parameters };
  const inputSchema = fitSchema(toPlainObjectSchema(whole), context, []);
  const refused = Object.keys(Object(inputSchema.properties)).find((key) => !/^[\w.-]{1,64}$/.test(key));
  if (refused !== undefined && /claude/.test(spec.name)) {
    throw new UnsupportedSchemaError(`Claude takes no argument named ${JSON.stringify(refused.slice(0, 80))}`);
  }
  // Strict mode, the default of Responses, would make every optional argument required.
  return { type: "function", name, description, inputSchema, ...(protocol === "responses" && { strict: false }) };
}

function fitSchema(given: Json | undefined, context: FitContext, path: readonly string[]): JsonObject {
  if (++context.nodes > LIMITS.models.schemaNodes || path.length > LIMITS.models.schemaDepth)
    throw new UnsupportedSchemaError("its schema is too large");
  const { $ref, ...schema } = isJsonObject(given) ? given : {};
  const fit = (inner: Json | undefined) => fitSchema(inner, context, [...path, ""]);
  const implied = schema.properties ? "object" : schema.items ? "array" : null;
  const types = [schema.type ?? implied].flat().filter((type) => TYPES.includes(type));
  const fitted: JsonObject = types.length > 0 ? { type: types.length > 1 ? types : (types[0] ?? null) } : {};
  if (typeof $ref === "string") {
    const target = resolveReference(context.root, $ref);
    if (isJsonObject(target) && !context.gemini && /^#(\/(\$defs|definitions)\/[^/]+)?$/.test($ref)) fitted.$ref = $ref;
    else if (path.includes($ref)) fitted.type ??= "object";
    else if (isJsonObject(target)) return fitSchema({ ...target, ...schema }, context, [...path, $ref]);
  }
  for (const [keyword, value] of Object.entries(schema)) {
    if (MAPS.includes(keyword) && isJsonObject(value) && (keyword === "properties" || !context.gemini)) {
      fitted[keyword] = Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, fit(inner)]));
    } else if (LISTS.includes(keyword) && Array.isArray(value) && value.length > 0) fitted[keyword] = value.map(fit);
    else if (keyword === "additionalProperties") fitted[keyword] = typeof value === "boolean" ? value : fit(value);
    else if (
      NUMBERS.test(keyword)
        ? typeof value === "number"
        : Object.hasOwn(KEPT_KEYWORDS, keyword) && KEPT_KEYWORDS[keyword]?.(value)
    ) {
      fitted[keyword] = value;
    }
  }
  // Each provider compiles a pattern in another dialect, and refuses the request if it cannot.
  if (typeof schema.pattern === "string") {
    fitted.description = `${fitted.description ?? ""} (Must match /${schema.pattern}/.)`.trim();
  }
  if (schema.patternProperties) delete fitted.additionalProperties;

  if (types.includes("object")) fitted.properties ??= {};
  if (types.includes("array")) {
    const tuple = [schema.prefixItems, schema.items].find(Array.isArray);
    fitted.items = fit(tuple ? { anyOf: tuple } : schema.items);
  }
  if (Array.isArray(schema.required)) {
    const isKnown = (name: Json) =>
      typeof name === "string" && (!context.gemini || Object.hasOwn(Object(fitted.properties), name));
    fitted.required = [...new Set(schema.required.filter(isKnown))];
  }
  return context.gemini ? fitForGemini(fitted) : fitted;
}

/** Gemini wants a type on everything, lists only strings, and knows few formats. */
function fitForGemini({ enum: values, const: value, format, ...schema }: JsonObject): JsonObject {
  const listed = Array.isArray(values) ? values : value === undefined ? [] : [value];
  const hasBranches = LISTS.some((keyword) => keyword in schema);
  if (!hasBranches) schema.type ??= TYPES.find((type) => type === typeof listed[0]) ?? "string";
  if (listed.length > 0 && listed.every((it) => typeof it === "string" && it)) schema.enum = listed;
  else if (listed.length > 0)
    schema.description = `${schema.description ?? ""} (One of ${JSON.stringify(listed)}.)`.trim();
  return format === "date-time" ? { ...schema, format } : schema;
}

function resolveReference(root: JsonObject, reference: string): Json | undefined {
  if (!/^#(\/|$)/.test(reference)) return undefined;
  const names = reference
    .split("/")
    .slice(1)
    .map((name) => name.replaceAll("~1", "/").replaceAll("~0", "~"));
  const step = (node: Json | undefined, name: string) =>
    Array.isArray(node) ? node[Number(name)] : isJsonObject(node) ? node[name] : undefined;
  return names.reduce<Json | undefined>(step, root);
}
