// Writes the pages under docs/reference/ from the program, the schemas and the OpenAPI document.
import { readFileSync } from "node:fs";
import type { Command } from "commander";
import { z } from "zod";
import { createProgram } from "../../src/cli/program.js";
import { packagePath } from "../../src/config/dist.js";
import { operatorFileSchema } from "../../src/config/operator-file.js";
import { NUMBER_VARIABLES, runnerConfigSchema, TEXT_VARIABLES } from "../../src/config/runner-config.js";
import { agentDefinitionSchema } from "../../src/domain/agent-definition.js";
import { operatorPolicySchema } from "../../src/domain/policy-definition.js";

type Schema = z.core.JSONSchema.JSONSchema;

const code = (text: unknown): string => (text === undefined ? "" : `\`${text}\``);
const codeList = (names: unknown[]): string => names.map(code).join(", ");
const sentence = (text: string): string => text.replace(/^./, (first) => first.toUpperCase()).replace(/[^.]$/, "$&.");

/** Outside code spans, Markdown would take `<name>` for HTML. */
const escaped = (text: string): string => text.replace(/`[^`]*`|</g, (found) => (found === "<" ? "&lt;" : found));

function table(header: string[], rows: string[][]): string {
  const line = (cells: string[]) => `| ${cells.map((cell) => escaped(cell).replaceAll("|", "\\|")).join(" | ")} |`;
  return rows.length === 0 ? "" : [line(header), `|${"---|".repeat(header.length)}`, ...rows.map(line)].join("\n");
}

function page(title: string, source: string, parts: string[]): string {
  const notice = `This page is generated from ${source}. To update it, run \`npm test -- test/docs/reference -u\`.`;
  return `${[`# ${title}`, notice, ...parts.filter(Boolean)].join("\n\n")}\n`;
}

function commandSection(command: Command): string[] {
  const help = command.createHelp();
  const usage = help.commandUsage(command).replace(/ \[(options|command)\]/g, "");
  const rows = [
    ...help.visibleArguments(command).map((it) => [code(it.name()), help.argumentDescription(it)]),
    ...command.options.map((it) => [code(it.flags), help.optionDescription(it)]),
  ];
  const isTop = !command.parent.parent;
  return [
    isTop ? `### ${code(command.name())}` : `#### ${code(`${command.parent.name()} ${command.name()}`)}`,
    `${code(usage)}\n\n${escaped(sentence(command.description()))}`,
    table(["argument or option", "meaning"], rows),
    ...command.commands.flatMap(commandSection),
  ];
}

function cliPage(): string {
  const { commands } = createProgram("0");
  const groups = [...new Set(commands.map((command) => command.helpGroup()))];
  return page("Command reference", "the program's own `--help`", [
    "[The command line](../cli.md) shows how the commands are used, and lists their exit statuses.",
    ...groups.flatMap((group) => [
      `## ${group.replace(/:$/, "")}`,
      ...commands.filter((command) => command.helpGroup() === group).flatMap(commandSection),
    ]),
  ]);
}

const toJsonSchema = (schema: z.ZodType): Schema => z.toJSONSchema(schema, { io: "input" });
const alternatives = (schema: Schema): Schema[] => schema.anyOf?.flatMap(alternatives) ?? [schema];

function typeName(schema: Schema): string {
  const names = alternatives(schema).map(({ type, items, enum: values, const: only }) => {
    if (values || only) return codeList(values ?? [only]);
    return type === "array" ? `list of ${typeName(items as Schema)}` : type;
  });
  return [...new Set(names)].join(" or ");
}

/** A row for each key at any depth. `[]` stands for an item of a list, and `<name>` for a name that you choose. */
function keyRows(schema: Schema, path = ""): string[][] {
  return alternatives(schema).flatMap(({ properties = {}, required = [], items, additionalProperties }) => [
    ...Object.entries(properties as Record<string, Schema>).flatMap(([name, value]) => {
      if (name === "$schema") return [];
      const key = path ? `${path}.${name}` : name;
      const meaning = `${required.includes(name) ? "Required. " : ""}${value.description ?? ""}`;
      return [[code(key), typeName(value), meaning], ...keyRows(value, key)];
    }),
    ...(items ? keyRows(items as Schema, `${path}[]`) : []),
    ...(additionalProperties ? keyRows(additionalProperties as Schema, `${path}.<name>`) : []),
  ]);
}

const KEY_HEADER = ["key", "type", "meaning"];
const NOTATION = "In a key, `[]` stands for an item of a list, and `<name>` for a name that you choose.";

function agentFilePage(): string {
  const { mcp_servers, ...properties } = toJsonSchema(agentDefinitionSchema).properties as Record<string, Schema>;
  const [stdio, http] = (mcp_servers.additionalProperties as Schema).anyOf;
  const rows = keyRows({ properties: { ...properties, mcp_servers: { ...mcp_servers, additionalProperties: false } } });
  const isPolicy = ([key]: string[]) => key.startsWith("`policy.");
  return page("Agent file reference", "the schema that checks agent files", [
    `[The agent file](../agent-file.md) shows how to write one. ${NOTATION}`,
    table(
      KEY_HEADER,
      rows.filter((row) => !isPolicy(row)),
    ),
    "## Policy",
    "[Policy](../policy.md) explains the rules.",
    table(KEY_HEADER, rows.filter(isPolicy)),
    "## MCP servers",
    "In a file, `mcp_servers` may also be [the path of a file that lists them](../mcp.md). A server that Holdfast starts has these keys:",
    table(KEY_HEADER, keyRows(stdio)),
    "A server that Holdfast reaches over HTTP has these:",
    table(KEY_HEADER, keyRows(http)),
  ]);
}

/** What no schema knows. `reference.test.ts` checks the variables' names against the source. */
const KEY_VARIABLES = {
  ...TEXT_VARIABLES,
  ...NUMBER_VARIABLES,
  home: "HOLDFAST_HOME",
  primaryModel: "HOLDFAST_MODEL",
  cursorApiKey: "CURSOR_API_KEY",
};
const DERIVED_DEFAULTS = {
  home: "`~/.holdfast`",
  databaseUrl: "SQLite in the home",
  workspaceRootDir: "`<home>/workspaces`",
  checkpointerType: "`sqlite`; on Postgres, `postgres`",
};
const VARIABLES_WITHOUT_KEY = [
  ["HOLDFAST_URL", "`http://127.0.0.1:7234`", "Where the control plane listens and commands connect."],
  ["HOLDFAST_TOKEN", "`<home>/token`", "The owner's token for a control plane, or your own for a command."],
  ["HOLDFAST_SECRET_KEY", "`<home>/secret.key`", "Encrypts stored secrets. It must be the same on every host."],
  ["HOLDFAST_TEMPORAL_CLI", "found or fetched", "The path of the `temporal` program."],
  ["HOLDFAST_PROBE_URL", "", "Where a worker answers probes."],
  ["HOLDFAST_AUTOSTART", "`0` in the image", "With `0` or `false`, no command starts the background stack."],
  ["HOLDFAST_USER", "`node:node` in the image", "The `user:group` that Holdfast becomes when it is started as root."],
  ["HOLDFAST_REQUIRED_HARNESSES", "", "A worker does not start without these, separated by commas."],
  ["HOLDFAST_LOG_LEVEL", "`info`", "From `trace` to `fatal`, or `silent`."],
  ["HOLDFAST_DEBUG", "", "Any value adds the stack trace to a command's error."],
];

function configurationPage(): string {
  const settings = Object.entries(toJsonSchema(runnerConfigSchema).properties as Record<string, Schema>);
  const agentKeys = keyRows(toJsonSchema(agentDefinitionSchema.shape.policy)).map(([key]) => key);
  return page("Configuration reference", "the schemas that check the configuration", [
    "[Configuration](../configuration.md) says when each setting is read.",
    "## Variables and library keys",
    "Commands read the variable, and the [library](../library.md) takes the key. [Models](../models.md#providers) lists the providers' variables.",
    table(
      ["variable", "key", "default", "meaning"],
      [
        ...settings.map(([key, { default: fallback, description }]) => [
          code(KEY_VARIABLES[key]),
          code(key),
          DERIVED_DEFAULTS[key] ?? code(fallback),
          description,
        ]),
        ...VARIABLES_WITHOUT_KEY.map(([variable, ...rest]) => [code(variable), "", ...rest]),
      ],
    ),
    "## config.yaml",
    NOTATION,
    table(KEY_HEADER, keyRows(toJsonSchema(operatorFileSchema))),
    "## policy.yaml",
    "[The operator's policy](../policy.md#the-operators-policy) has the keys of [an agent's policy](agent-file.md#policy) at its top level, and also these:",
    table(
      KEY_HEADER,
      keyRows(toJsonSchema(operatorPolicySchema)).filter(([key]) => !agentKeys.includes(key)),
    ),
  ]);
}

function apiPage(): string {
  const { paths, components } = JSON.parse(readFileSync(packagePath("docs/openapi.json"), "utf8"));
  const routes = Object.entries(paths).flatMap(([path, operations]) =>
    Object.entries(operations).map(([method, { summary, parameters = [], "x-role": role = "no token" }]) => [
      code(`${method.toUpperCase()} ${path}`),
      role,
      sentence(summary),
      codeList(parameters.filter((it) => it.in === "query").map(({ name }) => name)),
    ]),
  );
  const events = components.schemas.EventBody.oneOf.map(({ properties: { type, ...fields }, description }) => [
    code(type.enum[0]),
    description,
    codeList(Object.keys(fields)),
  ]);
  const errors = Object.entries<[number, string]>(components.schemas.ErrorCode["x-status-and-meaning"]);
  return page("API reference", "[openapi.json](../openapi.json), which also has every body and field", [
    "[The HTTP API](../api.md) shows how to call it, and [Access](../access.md#roles) explains the roles.",
    "## Routes",
    table(["route", "least role", "what it does", "query"], routes),
    "## Events",
    "Every event also has `id`, `execution_id` and `at`.",
    table(["type", "meaning", "fields"], events),
    "## Error codes",
    "A code appears in a problem document, with this HTTP status, or in the `error` of an execution.",
    table(
      ["code", "status", "meaning"],
      errors.map(([name, [status, meaning]]) => [code(name), String(status), meaning]),
    ),
  ]);
}

export const REFERENCE_PAGES: Record<string, () => string> = {
  "cli.md": cliPage,
  "agent-file.md": agentFilePage,
  "configuration.md": configurationPage,
  "api.md": apiPage,
};
