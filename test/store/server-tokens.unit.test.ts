// biome-ignore-all lint/suspicious/noTemplateCurlyInString: references in MCP definitions are written this way.
import { expect, test } from "vitest";
import { agentDefinitionSchema } from "../../src/domain/agent-definition.js";
import { createVault, decryptServerTokens, encryptServerTokens } from "../../src/store/vault.js";

const vault = createVault("one key");
const TOKEN = "t0ken-of-the-tracker";
const url = "https://example.com/mcp";

test.each([
  { url, headers: { Authorization: `Bearer ${TOKEN}` } },
  { url, headers: { "X-Api-Key": TOKEN } },
  { url: `${url}?a=1&apiKey=${TOKEN}&b=2` },
  { command: "a", env: { GITHUB_PAT: TOKEN } },
  { command: "a", env: { HEADERS: `{"Authorization": "Bearer ${TOKEN}", "Version": "2022-06-28"}` } },
  { command: "a", args: [`postgres://app:${TOKEN}@db/app`] },
  { command: "a", args: ["--api-key", TOKEN] },
  { command: "a", args: [`--access-token=${TOKEN}`] },
  { command: "a", args: ["-e", `SLACK_TOKEN=${TOKEN}`] },
  { command: "a", args: ["--header", `Authorization: Bearer ${TOKEN}`] },
])("the token in %j is stored encrypted, and comes back to be used and masked", (server) => {
  const typed = { mcp_servers: { s: server } };
  const sealed = agentDefinitionSchema.parse(encryptServerTokens(typed, vault));
  expect(JSON.stringify(sealed)).not.toContain(TOKEN);
  expect(encryptServerTokens(sealed, vault)).toEqual(sealed);
  // A definition that an earlier version stored is not sealed.
  for (const stored of [sealed, typed])
    expect(decryptServerTokens(stored, vault)).toEqual({ definition: typed, tokens: { s_token_1: TOKEN } });
});

test("references, paths and plain words are left alone", () => {
  const env = { TOKEN: "${TOKEN}", KEY_FILE: "keys/service-1.json", MAX_TOKENS: "10000000", PASSWORD: "postgres" };
  const definition = { mcp_servers: { s: { command: "a", args: ["--key", "/etc/keys/server-1"], env } } };
  expect(encryptServerTokens(definition, vault)).toEqual(definition);
});

test("a token that was sealed with another key costs only its server", () => {
  const sealed = encryptServerTokens({ mcp_servers: { a: { url, headers: { "X-Key": TOKEN } }, b: { url } } }, vault);
  expect(decryptServerTokens(sealed, createVault("another")).definition.mcp_servers).toEqual({
    a: { unusable: expect.stringContaining("another secret key") },
    b: { url },
  });
});
