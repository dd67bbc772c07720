// People type tokens straight into the definition of an MCP server. They are stored encrypted, and masked like secrets.
import type { AgentDefinition } from "../domain/agent-definition.js";
import type { McpServerDefinition } from "../domain/mcp-definition.js";
import type { Vault } from "./vault.js";

const SEALED_FOR = "an MCP server";
const SEALED = /\$\{sealed:([\w.-]+)\}/g;

const SECRET_NAME = /token|secret|passw(?:or)?d|pwd|auth|cookie|credential|key|(?:^|[_-])(?:pat|pass|sig)$/i;
const OTHER_NAME = /[_-](?:file|path|dir|url|uri|host|id|name|type|mode)$|tokens$/i;
/** `NAME=value`, `--name=value`, `?name=value`, `Name: Bearer value` or `"name": "value"`. */
const NAMED_VALUE = /(?<![\w-])([\w-]{1,100})"?[=:] *"?(?:(?:bearer|basic|token) +)?(?=([^\s&"]+))/gi;
const URL_PASSWORD = /:\/\/[^\s/:@]*:([^\s/@]+)@/g;
const KNOWN_FORMAT = /\b(?:gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_(?:live|test)_|xox[a-z]-|ntn_|AIza)[\w-]{16,}/g;

/** Masking a path, a reference or a plain word such as `postgres` would mangle ordinary text. */
const looksSecret = (value: string): boolean =>
  !/^(?:[~.]*\/|https?:)|\$\{/.test(value) && (value.length >= 16 || (value.length >= 8 && /[^a-z]/i.test(value)));

/** `name` is the variable, header or option that the text is the value of. Longest first. */
function findTokens(name: string, text: string): string[] {
  const bare = text.replace(SEALED, "$${}");
  const pairs = [...bare.matchAll(NAMED_VALUE)].map(([, key = "", value = ""]) => [key, value] as const);
  const named = [[name, bare.replace(/^(?:bearer|basic|token) +/i, "")] as const, ...pairs].flatMap(([key, value]) =>
    SECRET_NAME.test(key) && !OTHER_NAME.test(key) ? value : [],
  );
  const passwords = [...bare.matchAll(URL_PASSWORD)].map(([, password = ""]) => password);
  const found = [...named, ...passwords, ...(bare.match(KNOWN_FORMAT) ?? [])];
  return [...new Set(found.filter(looksSecret))].sort((a, b) => b.length - a.length);
}

function mapValues(
  definition: AgentDefinition,
  change: (text: string, name: string, server: string) => string,
): AgentDefinition {
  const mapServer = (id: string, server: McpServerDefinition): McpServerDefinition => {
    const mapRecord = (record: Record<string, string>) =>
      Object.fromEntries(Object.entries(record).map(([name, text]) => [name, change(text, name, id)]));
    if ("url" in server) {
      const { url, headers } = server;
      return { ...server, url: change(url, "", id), ...(headers && { headers: mapRecord(headers) }) };
    }
    if (!("command" in server)) return server;
    const { env } = server;
    const args = server.args?.map((text, index, all) => {
      const option = /^--?[\w-]+$/.exec(all[index - 1] ?? "")?.[0];
      return change(text, text.startsWith("-") ? "" : (option ?? ""), id);
    });
    return { ...server, ...(args && { args }), ...(env && { env: mapRecord(env) }) };
  };
  if (!definition.mcp_servers) return definition;
  const servers = Object.entries(definition.mcp_servers).map(([id, server]) => [id, mapServer(id, server)]);
  return { ...definition, mcp_servers: Object.fromEntries(servers) };
}

/** The definition as it is stored and shown, with `${sealed:…}` for each token. Sealing it again changes nothing. */
export function sealServerTokens(definition: AgentDefinition, vault: Vault): AgentDefinition {
  return mapValues(definition, (text, name) =>
    findTokens(name, text).reduce(
      (sealed, token) => sealed.replaceAll(token, () => `\${sealed:${vault.seal({ token }, SEALED_FOR)}}`),
      text,
    ),
  );
}

/** The definition as it was typed, and its tokens by the names under which they are masked. */
export function openServerTokens(
  stored: AgentDefinition,
  vault: Vault,
): { definition: AgentDefinition; tokens: Record<string, string> } {
  const tokens = new Map<string, string>();
  const locked = new Set<string>();
  const definition = mapValues(stored, (sealed, name, server) => {
    try {
      const text = sealed.replace(SEALED, (_reference, body: string) => vault.open(body, SEALED_FOR).token ?? "");
      for (const token of findTokens(name, text))
        tokens.set(token, tokens.get(token) ?? `${server}_token_${tokens.size + 1}`);
      return text;
    } catch {
      locked.add(server);
      return sealed;
    }
  });
  const unusable = "its token was encrypted with another secret key; give the agent's definition again";
  for (const server of locked) if (definition.mcp_servers) definition.mcp_servers[server] = { unusable };
  return { definition, tokens: Object.fromEntries([...tokens].map(([token, label]) => [label, token])) };
}
