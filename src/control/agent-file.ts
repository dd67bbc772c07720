import { dirname, resolve } from "node:path";
import { z } from "zod";
import { openUserFile, type UserFile } from "../config/user-file.js";
import { formatIssue, type KeyPath, parseInline, type ValueIssue } from "../config/validation.js";
import {
  type AgentDefinition,
  agentDefinitionSchema,
  type McpServerDefinition,
  usableServerSchema,
} from "../domain/agent-definition.js";
import { HoldfastError } from "../domain/errors.js";
import { isJsonObject, type Json } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import { shorten } from "../domain/text.js";
import { compilePolicy } from "../policy/policy.js";
import { RuleError } from "../policy/rule.js";

const SERVER_KEYS = ["mcp_servers", "mcpServers"];

/** `open` reads the file, and the list of servers if it names one. */
export async function loadAgentFile(path: string, open = openUserFile): Promise<AgentDefinition> {
  const file = await open(path, "invalid_agent");
  let { value } = file;
  if (isJsonObject(value)) {
    const { mcp_servers: _own, mcpServers: _borrowed, ...rest } = value;
    const [key, second] = Object.keys(value).filter((each) => SERVER_KEYS.includes(each));
    if (second) throw file.errorAt({ path: [second], message: `This repeats ${key}; keep one of the two` });
    if (key) value = { ...rest, mcp_servers: await loadServers(file, path, key, open) };
  }
  const agent = file.parse(agentDefinitionSchema, value);
  const issue = await findRuleIssue(agent);
  if (issue) throw file.errorAt(issue, "invalid_policy");
  return agent;
}

/** Checks a definition that came without a file, rules included. */
export async function parseAgentDefinition(input: unknown): Promise<AgentDefinition> {
  const agent = parseInline(agentDefinitionSchema, input, { code: "invalid_agent", subject: "The agent" });
  const issue = await findRuleIssue(agent);
  if (issue) throw new HoldfastError("invalid_policy", `The agent is not valid: ${formatIssue(issue)}`);
  return agent;
}

async function findRuleIssue(agent: AgentDefinition): Promise<ValueIssue | undefined> {
  const parts = [
    { at: ["policy"], sources: { agent: agent.policy } },
    // The commands that receive a secret are written like allow rules.
    ...Object.entries(agent.secrets ?? {}).map(([name, grant]) => ({
      at: ["secrets", name, "commands"],
      sources: { remembered: grant.commands },
    })),
  ];
  for (const { at, sources } of parts) {
    try {
      await compilePolicy(sources);
    } catch (error) {
      if (!(error instanceof RuleError)) throw error;
      return { path: [...at, ...error.path], message: error.message };
    }
  }
  return undefined;
}

type Servers = Record<string, McpServerDefinition>;

const MAX_REASON_CHARS = 1000;

/** Where Claude and Cursor, VS Code, and VS Code's settings keep their servers. */
const CONTAINERS = [["mcpServers"], ["servers"], ["mcp", "servers"], ["mcp_servers"]];

/** Other programs' own settings. Their lists of tools to run unasked are among them: only policy decides that. */
const FOREIGN_KEYS = new Set(["alwaysAllow", "autoApprove", "trust", "description", "dev", "gallery", "version"]);

/** Other programs' names for our keys. */
const SYNONYMS = new Map(
  Object.entries({ serverUrl: "url", httpUrl: "url", transportType: "type", transport: "type" }),
);

/** Other programs' keys that would change what a server does, so they can be neither dropped nor guessed at. */
const UNSUPPORTED: Record<string, string> = {
  timeout: "Programs disagree on this key's unit; write timeout_seconds",
  envFile: "Files of variables are not read; put the values on the agent's instance, and grant them under secrets",
  tools: "Remove this list, and name the tools in policy rules such as mcp:<server>/<tool>",
};

/** The servers at a key of an agent file, which holds either them or the name of another program's file. */
async function loadServers(file: UserFile, path: string, key: string, open: typeof openUserFile): Promise<Servers> {
  const value = valueAt(file.value, [key]);
  if (typeof value !== "string") return parseServers(file, [key], { isShared: false });

  const named = await open(resolve(dirname(path), value), "invalid_agent");
  const container = CONTAINERS.find((keys) => valueAt(named.value, keys) !== undefined);
  if (container) return parseServers(named, container, { isShared: true });
  if (isJsonObject(named.value) && Object.keys(named.value).length === 0) return {};
  throw named.errorAt({ path: [], message: 'There are no servers here; put them under "mcpServers" or "servers"' });
}

const valueAt = (root: unknown, keys: KeyPath): unknown =>
  keys.reduce((value, key) => (isJsonObject(value) ? value[String(key)] : undefined), root);

/** In a file that other programs share, an entry that Holdfast cannot use is not the user's mistake, and costs only itself. */
function parseServers(file: UserFile, at: KeyPath, { isShared }: { isShared: boolean }): Servers {
  const entries = Object.entries(file.parse(z.record(z.string(), z.unknown()), valueAt(file.value, at), at)).filter(
    ([, entry]) => valueAt(entry, ["disabled"]) !== true && valueAt(entry, ["enabled"]) !== false,
  );
  if (entries.length > LIMITS.mcp.servers && !isShared)
    throw file.errorAt({ path: at, message: `List at most ${LIMITS.mcp.servers} servers` });
  const servers = new Map<string, McpServerDefinition>();
  for (const [index, [given, entry]] of entries.entries()) {
    const path = [...at, given];
    const name = given
      .replace(/[^\w-]+/g, "-")
      .replace(/^[-_]+/, "")
      .slice(0, 64);
    const hasOwnName = name !== "" && !servers.has(name);
    try {
      if (!hasOwnName)
        throw file.errorAt({ path, message: "Give the server a name of its own, in letters, digits and dashes" });
      servers.set(name, parseServer(file, entry, path));
    } catch (error) {
      if (!isShared || !(error instanceof HoldfastError)) throw error;
      // The reason is stored and shown, and the value that it quotes may be a token.
      const unusable = shorten(error.message.replace(/found ".*"/, "found other text"), MAX_REASON_CHARS);
      servers.set(hasOwnName ? name : `entry-${index + 1}`, { unusable });
    }
  }
  return Object.fromEntries(servers);
}

function parseServer(file: UserFile, entry: unknown, path: KeyPath): McpServerDefinition {
  const own = translateForeignKeys(entry);
  for (const [key, message] of Object.entries(UNSUPPORTED)) {
    if (valueAt(own, [key]) !== undefined) throw file.errorAt({ path: [...path, key], message });
  }
  return file.parse(usableServerSchema, own, path);
}

function translateForeignKeys(entry: unknown): unknown {
  if (!isJsonObject(entry)) return entry;
  const toOwnName = (key: string): string => {
    const name = SYNONYMS.get(key);
    return name && !(name in entry) ? name : key;
  };
  const own = Object.fromEntries(
    Object.entries(entry).flatMap(([key, value]) => (FOREIGN_KEYS.has(key) ? [] : [[toOwnName(key), value]])),
  );
  if (own.type === "streamableHttp") own.type = "http";
  if (own.type === "local") own.type = "stdio";
  // These say what holds anyway.
  if (own.enabled === true) delete own.enabled;
  if (String(own.tools) === "*") delete own.tools;
  if (isJsonObject(own.env)) {
    const asText = (value: Json) => (Number.isSafeInteger(value) || typeof value === "boolean" ? String(value) : value);
    own.env = Object.fromEntries(Object.entries(own.env).map(([name, value]) => [name, asText(value)]));
  }
  return own;
}
