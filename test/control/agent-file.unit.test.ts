import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { loadOperatorFile } from "../../src/config/operator-file.js";
import { loadAgentFile, parseAgentDefinition } from "../../src/control/agent-file.js";
import { loadOperatorPolicy, operatorPolicyPath } from "../../src/policy/operator-policy.js";
import { tempDir } from "../support/temp-dir.js";

const load = (name, content, others = {}) => loadAgentFile(join(tempDir({ [name]: content, ...others }), name));
const faultOf = (...args) =>
  load(...args).then(
    () => "it loaded",
    (error) => error.message.replace(/^\S*\//, ""),
  );

const SAVED_AS = {
  "UTF-8": (text) => text,
  "UTF-8 with a BOM and CRLF": (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`,
  "UTF-16LE": (text) => Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le"),
  "UTF-16BE": (text) => Buffer.from(`\ufeff${text}`, "utf16le").swap16(),
};

describe.each(Object.entries(SAVED_AS))("a file saved as %s", (_name, save) => {
  const agent = { instructions: "Café\n🙂\n", policy: { deny: ["git push"] } };

  test("reads the same as YAML and as JSON with comments", async () => {
    const yaml = "instructions: |\n  Café\n  🙂\npolicy:\n  allow:\n  deny: [git push] # never\n";
    const json = '// mine\n{"instructions": "Café\\n🙂\\n",\n"policy": {"deny": ["git push",], /* never */},}\n';
    expect(await load("a.yaml", save(yaml))).toEqual(agent);
    expect(await load("a.JSON", save(json))).toEqual(agent);
    expect(await load("agent", save(json))).toEqual(agent);
  });

  test("gives the same line and column", async () => {
    expect(await faultOf("a.yaml", save("name: a\npolicy:\n  alow: []\n"))).toBe(
      'a.yaml:3:3: policy.alow: Unknown key; the nearest is "allow".',
    );
  });
});

test.each([
  ["nothing", ""],
  ["a BOM", "\ufeff"],
  ["a UTF-16 BOM", Buffer.from([0xff, 0xfe])],
  ["blanks", " \r\n\t\n"],
  ["NULs", Buffer.alloc(4097)],
  ["a BOM, blanks and NULs", "\ufeff\n\0\0"],
])("a file that was cut down to %s is refused by its name", async (_what, content) => {
  expect(await faultOf("a.yaml", content)).toMatch(/^a\.yaml is empty/);
  expect(await faultOf("a.yaml", "mcp_servers: m.json", { "m.json": content })).toMatch(/^m\.json is empty/);
  const home = tempDir({ "policy.yaml": content, "config.yaml": content });
  await expect(loadOperatorPolicy(operatorPolicyPath(home))).rejects.toThrow(`${home}/policy.yaml is empty`);
  expect(await loadOperatorFile(home), "a file that holds no rules").toEqual({});
});

test("a file that says nothing on purpose is an agent with every default", async () => {
  expect(await load("a.yaml", "# nothing yet\n")).toEqual({});
  expect(await load("a.json", "{}")).toEqual({});
});

test.each([
  ["a.yaml", "limits: {maxSteps: 5}", 'a.yaml:1:10: limits.maxSteps: Unknown key; the nearest is "max_steps".'],
  ["a.yaml", "limits: {max_steps: 0}", "a.yaml:1:10: limits.max_steps: Must be over 0."],
  ["a.yaml", "colour: red", "a.yaml:1:1: colour: Unknown key; remove it or use one of "],
  [
    "a.yaml",
    "policy:\n  default: yes",
    'a.yaml:2:3: policy.default: Expected "ask" or "allow" or "deny" but found "yes".',
  ],
  ["a.yaml", "policy:\n  allow: ls", 'a.yaml:2:3: policy.allow: Expected a list but found "ls".'],
  [
    "a.yaml",
    "policy:\n  allow: [ls, true]",
    "a.yaml:2:15: policy.allow[1]: Expected text but found true; put it in quotes.",
  ],
  [
    "a.yaml",
    "policy:\n  deny:\n    - ls\n    - a | b",
    'a.yaml:4:7: policy.deny[1]: The rule "a | b" must be exactly one',
  ],
  ["a.yaml", "policy:\n  deny:\n    - mcp: db/drop", "a.yaml:3:7: policy.deny[0].mcp: Write the rule as one text"],
  [
    "a.yaml",
    "policy:\n  ask:\n    - rule: ls\n      match: [ls, cat]",
    "a.yaml:4:19: policy.ask[0].match[1]: The rule",
  ],
  ["a.yaml", "policy:\n  require_sandbox: true", "a.yaml:2:3: policy.require_sandbox: Unknown key"],
  ["a.yaml", "secrets:\n  TOKEN: {commands: [gh *]}", "a.yaml:2:22: secrets.TOKEN.commands[0]: The rule"],
  ["a.yaml", "sandbox: {netwrk: true}", 'a.yaml:1:11: sandbox.netwrk: Unknown key; the nearest is "network".'],
  [
    "a.yaml",
    "mcp_servers:\n  a: {url: 'http://a', header: {}}",
    'a.yaml:2:24: mcp_servers.a.header: Unknown key; the nearest is "headers".',
  ],
  [
    "a.yaml",
    "mcp_servers:\n  a: {type: sse, url: 'http://a'}",
    "a.yaml:2:7: mcp_servers.a.type: Only stdio and streamable HTTP",
  ],
  ["a.yaml", "mcp_servers:\n  a: {args: []}", "a.yaml:2:3: mcp_servers.a.command: This key is missing; give it text."],
  ["a.yaml", "policy:\n\tallow: []", "a.yaml:2:1: YAML is indented with spaces; replace the tab."],
  ["a.yaml", "name: a\nname: b", "a.yaml:2:1: This key appears twice; merge the two."],
  ["a.yaml", "name: a\n---\nname: b", "a.yaml:2:1: A second document starts here"],
  ["a.yaml", "policy: &a {deny: [*a]}", "a.yaml:1:1: The file is nested too deeply."],
  ["a.yaml", "```yaml\nname: a\n```", "a.yaml:1:1: This is a Markdown fence"],
  ["a.yaml", "name:\u00a0a\nmodel: b", "a.yaml:1:6: This is a no-break space; type a plain one."],
  [
    "a.yaml",
    "limits: {max_steps: '5'}",
    'a.yaml:1:10: limits.max_steps: Expected a number but found "5"; remove the quotes.',
  ],
  ["a.yaml", "- a", "a.yaml:1:1: Expected keys with values but found a list."],
  [
    "a.yaml",
    Buffer.from("name: caf\xe9\n", "latin1"),
    "a.yaml:1:10: This is not UTF-8 or UTF-16 text; save it as UTF-8.",
  ],
  [
    "a.yaml",
    Buffer.from("name: mine\n", "utf16le"),
    "a.yaml:1:2: This is not UTF-8 or UTF-16 text; save it as UTF-8. UTF-16 is read only with its byte order mark.",
  ],
  ["a.json", '{"policy": {"deny": ["a"],\n "deny": []}}', "a.json:2:2: This key appears twice; merge the two."],
  ["a.json", '{"name": "a"\n "model": "b"}', "a.json:2:2: This is not valid JSON; a comma is missing before this."],
  ["a.json", '{"policy": {"deny": [\n  "ls", "a *"]}}', "a.json:2:9: policy.deny[1]: The rule"],
  ["a.json", '{"__proto__": {"name": "a"}}', "a.json:1:2: __proto__: Unknown key"],
])("%s holding %j is refused with its place and cause", async (name, content, message) => {
  expect((await faultOf(name, content)).slice(0, message.length)).toBe(message);
});

test("a file that is missing, a directory, huge or bottomless is refused in one sentence", async () => {
  const dir = tempDir();
  await expect(loadAgentFile(join(dir, "no.yaml"))).rejects.toMatchObject({ code: "invalid_agent" });
  await expect(loadAgentFile(dir)).rejects.toThrow("is a directory");
  expect(await faultOf("a.yaml", "#".repeat(2 ** 20 + 1))).toBe("a.yaml is over 1 MiB; make it smaller.");
  expect(await faultOf("a.yaml", `- &a 1\n${"- *a\n".repeat(2001)}`)).toContain("over 2000 aliases");
  expect(await faultOf("a.yaml", "[".repeat(20_000))).toContain("The file is nested too deeply.");
  expect(await faultOf("a.json", "[".repeat(100_000))).toBe("a.json:1:1: The file is nested too deeply.");
});

describe("MCP servers as other programs list them", () => {
  const files = { command: "npx", args: ["-y", "server"], env: { PORT: "80" } };

  test("are read inline", async () => {
    const mcpServers = { files: { ...files, autoApprove: ["write"] }, off: { type: "sse", disabled: true } };
    expect(await load("a.json", JSON.stringify({ mcpServers }))).toEqual({ mcp_servers: { files } });
  });

  test.each([
    { mcpServers: { "my files": files }, globalShortcut: "" },
    { inputs: [], servers: { "my/files": { ...files, env: { PORT: 80 }, gallery: true } } },
    { "editor.tabSize": 2, mcp: { servers: { "my-files": files } } },
  ])("are read from a named file holding %j", async (content) => {
    const agent = await load("a.yaml", "mcp_servers: conf/mcp.json", { "conf/mcp.json": JSON.stringify(content) });
    expect(agent).toEqual({ mcp_servers: { "my-files": files } });
  });

  test("are none in a named file that holds {}, as the refusal of an empty one advises", async () => {
    expect(await load("a.yaml", "mcp_servers: mcp.json", { "mcp.json": "{}" })).toEqual({ mcp_servers: {} });
  });

  test("that cannot be used keep their fault, placed in their own file, and cost the others nothing", async () => {
    const servers = {
      a: { comand: "x" },
      sse: { type: "sse", url: "http://a" },
      b: { ...files, envFile: ".env" },
      c: { url: "http://a", headers: "Bearer token-1234" },
      d: "text",
      "": files,
      off: { enabled: false },
      files: { ...files, tools: ["*"], enabled: true },
    };
    const agent = await load("a.yaml", "mcp_servers: mcp.json", { "mcp.json": JSON.stringify({ servers }) });
    const unusable = (reason) => ({ unusable: expect.stringContaining(reason) });
    expect(agent.mcp_servers).toEqual({
      a: unusable('mcp.json:1:18: servers.a.comand: Unknown key; the nearest is "command".'),
      sse: unusable("Only stdio and streamable HTTP"),
      b: unusable("grant them under secrets"),
      c: unusable("found other text"),
      d: unusable("Expected keys with values"),
      "entry-6": unusable("a name of its own"),
      files,
    });
  });
});

test("a definition with no file gets the same messages", async () => {
  await expect(parseAgentDefinition({ modle: "a" })).rejects.toMatchObject({
    code: "invalid_agent",
    message: 'The agent is not valid: modle: Unknown key; the nearest is "model".',
  });
  await expect(parseAgentDefinition({ policy: { deny: ["a; b"] } })).rejects.toMatchObject({ code: "invalid_policy" });
});

describe("the operator's policy", () => {
  const loadFrom = (home) => loadOperatorPolicy(operatorPolicyPath(home));

  test("is undefined where there is no file", async () => expect(await loadFrom(tempDir())).toBeUndefined());

  test.each(["policy.yaml", "policy.yml", "policy.json", "Policy.YAML", "policy.jsonc", "policy.yaml.txt"])(
    "is read from %s",
    async (name) => {
      expect(await loadFrom(tempDir({ [name]: '{"require_sandbox": true}' }))).toEqual({ require_sandbox: true });
    },
  );

  test("that does not load is an error and never an absent policy", async () => {
    await expect(loadFrom(tempDir({ "policy.yaml": "repeatable:\n  - ls" }))).rejects.toMatchObject({
      code: "invalid_policy",
      message: expect.stringContaining("policy.yaml:2:5: repeatable[0]: Only MCP tools"),
    });
    await expect(loadFrom(tempDir({ "policy.yaml": "", "policy.yml": "" }))).rejects.toThrow("merge them");
    const home = tempDir();
    symlinkSync("unmounted/policy.yaml", join(home, "policy.yaml"));
    await expect(loadFrom(home)).rejects.toMatchObject({ code: "invalid_policy" });
  });
});

test.each([
  [{ serverUrl: "https://example.com/mcp" }, { url: "https://example.com/mcp" }],
  [{ httpUrl: "https://example.com/mcp" }, { url: "https://example.com/mcp" }],
  [
    { command: "a", transportType: "stdio" },
    { command: "a", type: "stdio" },
  ],
])("another program's spelling of a server, %j, is understood", async (given, own) => {
  expect(await load("a.json", JSON.stringify({ mcpServers: { given } }))).toEqual({ mcp_servers: { given: own } });
});

test.each([
  [{ timeout: 60 }, "write timeout_seconds"],
  [{ envFile: ".env" }, "grant them under secrets"],
  [{ tools: ["read"] }, "policy rules"],
])("another program's setting %j is refused with what to write in its place", async (setting, advice) => {
  const text = JSON.stringify({ mcpServers: { own: { command: "a", ...setting } } });
  expect(await faultOf("a.json", text)).toContain(advice);
});

test("a rule that was copied with its colour codes does not load, since it would match nothing", async () => {
  const text = JSON.stringify({ policy: { deny: ["\u001b[31msudo\u001b[0m"] } });
  expect(await faultOf("a.json", text)).toContain("has a control character");
});
