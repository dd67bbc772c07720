import { dirname, resolve } from "node:path";
import { z } from "zod";
import { isJsonObject, type Json } from "../domain/json.js";
import { type McpServerDefinition, mcpServerDefinitionSchema } from "../domain/mcp-definition.js";
import { openUserFile, type UserFile } from "./user-file.js";
import type { KeyPath } from "./user-file-syntax.js";

type Servers = Record<string, McpServerDefinition>;

const MAX_SERVERS = 64;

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
export async function serversAt(file: UserFile, { path, key }: { path: string; key: string }): Promise<Servers> {
  const value = valueAt(file.value, [key]);
  if (typeof value !== "string") return serversIn(file, [key]);

  const named = await openUserFile(resolve(dirname(path), value), "invalid_agent");
  const container = CONTAINERS.find((keys) => valueAt(named.value, keys) !== undefined);
  if (container) return serversIn(named, container);
  throw named.errorAt({ path: [], message: 'There are no servers here; put them under "mcpServers" or "servers"' });
}

const valueAt = (root: unknown, keys: KeyPath): unknown =>
  keys.reduce((value, key) => (isJsonObject(value) ? value[String(key)] : undefined), root);

function serversIn(file: UserFile, at: KeyPath): Servers {
  const entries = Object.entries(file.parse(z.record(z.string(), z.unknown()), valueAt(file.value, at), at));
  if (entries.length > MAX_SERVERS) throw file.errorAt({ path: at, message: `List at most ${MAX_SERVERS} servers` });
  const servers = new Map<string, McpServerDefinition>();
  for (const [given, entry] of entries) {
    const path = [...at, given];
    const name = given
      .replace(/[^\w-]+/g, "-")
      .replace(/^[-_]+/, "")
      .slice(0, 64);
    if (!name || servers.has(name)) {
      throw file.errorAt({ path, message: "Give the server a name of its own, in letters, digits and dashes" });
    }
    if (isJsonObject(entry) && entry.disabled === true) continue;
    for (const [key, message] of Object.entries(UNSUPPORTED)) {
      if (valueAt(entry, [key]) !== undefined) throw file.errorAt({ path: [...path, key], message });
    }
    servers.set(name, file.parse(mcpServerDefinitionSchema, translated(entry), path));
  }
  return Object.fromEntries(servers);
}

function translated(entry: unknown): unknown {
  if (!isJsonObject(entry)) return entry;
  const ownNameOf = (key: string): string => {
    const name = SYNONYMS.get(key);
    return name && !(name in entry) ? name : key;
  };
  const own = Object.fromEntries(
    Object.entries(entry).flatMap(([key, value]) => (FOREIGN_KEYS.has(key) ? [] : [[ownNameOf(key), value]])),
  );
  if (own.type === "streamableHttp") own.type = "http";
  if (isJsonObject(own.env)) {
    const asText = (value: Json) => (Number.isSafeInteger(value) || typeof value === "boolean" ? String(value) : value);
    own.env = Object.fromEntries(Object.entries(own.env).map(([name, value]) => [name, asText(value)]));
  }
  return own;
}
