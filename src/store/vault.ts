import { createCipheriv, createDecipheriv, createHmac, hkdfSync, randomBytes } from "node:crypto";
import type { AgentDefinition, McpServerDefinition } from "../domain/agent-definition.js";
import { HoldfastError } from "../domain/errors.js";

/** Encrypts named values for a row. They can be decrypted only with the id of that record. */
export type Vault = ReturnType<typeof createVault>;

const FORMAT = "v1";
const CIPHER = "aes-256-gcm";
const CIPHER_OPTIONS = { authTagLength: 16 };

export function createVault(secretKey: string) {
  const key = Buffer.from(hkdfSync("sha256", secretKey, "", "holdfast vault", 32));
  const signingKey = Buffer.from(hkdfSync("sha256", secretKey, "", "holdfast signatures", 32));
  return {
    /** 132 bits that only a holder of the secret key can compute from the text. */
    sign: (text: string): string => createHmac("sha256", signingKey).update(text).digest("base64url").slice(0, 22),

    encrypt(values: Record<string, string>, recordId: string): string {
      const nonce = randomBytes(12);
      const cipher = createCipheriv(CIPHER, key, nonce, CIPHER_OPTIONS).setAAD(Buffer.from(recordId));
      const body = Buffer.concat([cipher.update(JSON.stringify(values)), cipher.final()]);
      return [FORMAT, ...[nonce, cipher.getAuthTag(), body].map((part) => part.toString("base64url"))].join(".");
    },

    decrypt(encrypted: string | null, recordId: string): Record<string, string> {
      if (encrypted === null) return {};
      const part = (index: number): Buffer => Buffer.from(encrypted.split(".")[index] ?? "", "base64url");
      try {
        const decipher = createDecipheriv(CIPHER, key, part(1), CIPHER_OPTIONS);
        decipher.setAAD(Buffer.from(recordId)).setAuthTag(part(2));
        return JSON.parse(Buffer.concat([decipher.update(part(3)), decipher.final()]).toString());
      } catch (error) {
        const message = `The secrets of ${recordId} were encrypted with another key; restore secret.key in the home, or give every process the same HOLDFAST_SECRET_KEY.`;
        throw new HoldfastError("invalid_config", message, { cause: error });
      }
    },
  };
}

// People type tokens straight into the definition of an MCP server. They are stored encrypted, and masked like secrets.

const TOKEN_RECORD_ID = "an MCP server";
const ENCRYPTED_TOKEN = /\$\{sealed:([\w.-]+)\}/g;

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
  const bare = text.replace(ENCRYPTED_TOKEN, "$${}");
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

/** The definition as it is stored and shown, with `${sealed:…}` for each token. Encrypting it again changes nothing. */
export function encryptServerTokens(definition: AgentDefinition, vault: Vault): AgentDefinition {
  return mapValues(definition, (text, name) =>
    findTokens(name, text).reduce(
      (encrypted, token) =>
        encrypted.replaceAll(token, () => `\${sealed:${vault.encrypt({ token }, TOKEN_RECORD_ID)}}`),
      text,
    ),
  );
}

/** The definition as it was typed, and its tokens by the names under which they are masked. */
export function decryptServerTokens(
  stored: AgentDefinition,
  vault: Vault,
): { definition: AgentDefinition; tokens: Record<string, string> } {
  const tokens = new Map<string, string>();
  const locked = new Set<string>();
  const definition = mapValues(stored, (encrypted, name, server) => {
    try {
      const text = encrypted.replace(
        ENCRYPTED_TOKEN,
        (_reference, body: string) => vault.decrypt(body, TOKEN_RECORD_ID).token ?? "",
      );
      for (const token of findTokens(name, text))
        tokens.set(token, tokens.get(token) ?? `${server}_token_${tokens.size + 1}`);
      return text;
    } catch {
      locked.add(server);
      return encrypted;
    }
  });
  const unusable = "its token was encrypted with another secret key; give the agent's definition again";
  for (const server of locked) if (definition.mcp_servers) definition.mcp_servers[server] = { unusable };
  return { definition, tokens: Object.fromEntries([...tokens].map(([token, label]) => [label, token])) };
}
