// biome-ignore-all lint/suspicious/noTemplateCurlyInString: references in MCP definitions are written this way.
import { describe, expect, test } from "vitest";
import { compilePolicy } from "../../src/policy/policy.js";
import { evaluateKind, judged, shell } from "./verdicts.js";

const mcp = (server, tool) => ({ kind: "mcp", server, tool });
const fetchEffect = (url) => ({ kind: "fetch", url });

test("with no policy, commands, MCP calls and fetches ask and file tools run", async () => {
  for (const effect of ["ls", mcp("files", "read"), fetchEffect("https://example.com")]) {
    expect(await judged({}, effect)).toMatchObject({ kind: "ask", terms: { approvers: 1, grantable: true } });
  }
  for (const kind of ["read", "write", "none"]) expect(await evaluateKind({}, { kind, path: "a.ts" })).toBe("allow");
});

test("the default covers only shell commands", async () => {
  expect(await evaluateKind({ agent: { default: "allow" } }, mcp("files", "read"))).toBe("ask");
  expect(await evaluateKind({ agent: { default: "allow" } }, fetchEffect("https://example.com"))).toBe("ask");
  expect(await evaluateKind({ agent: { default: "deny" } }, { kind: "write", path: "a.ts" })).toBe("allow");
});

test.each([
  ["deny", { agent: { allow: ["make"], ask: ["make"], deny: ["make"] } }],
  ["ask", { agent: { allow: ["make"], ask: ["make"] } }],
  ["ask", { agent: { ask: ["make"], default: "deny" } }],
  ["deny", { operator: { deny: ["make"] }, agent: { allow: ["make"] } }],
  ["ask", { operator: { ask: ["make"] }, agent: { default: "allow" } }],
  ["deny", { operator: { allow: ["make"] }, agent: { deny: ["make"] } }],
  ["allow", { operator: { allow: ["make"] }, agent: { default: "deny" } }],
  ["allow", { operator: { deny: ["curl"] }, agent: { allow: ["make"] } }],
  ["allow", { operator: { default: "allow" } }],
  ["ask", { operator: { default: "allow" }, agent: { default: "ask" } }],
  ["ask", { operator: { default: "ask" }, agent: { allow: ["make"], default: "allow" } }],
  ["deny", { operator: { default: "deny" }, agent: { ask: ["make"] } }],
  ["allow", { remembered: ["make"] }],
  ["allow", { remembered: ["make"], operator: { default: "ask" } }],
  ["ask", { remembered: ["make"], agent: { ask: ["make"] } }],
  ["deny", { remembered: ["make"], agent: { deny: ["make"] } }],
  ["deny", { remembered: ["make"], agent: { default: "deny" } }],
  ["ask", { remembered: ["make"], operator: { approvers: 2 } }],
  ["deny", { operator: { require_sandbox: true, allow: ["make"] } }],
])("make is %s under %j", async (verdict, sources) => expect(await evaluateKind(sources, "make")).toBe(verdict));

test("an explanation is one sentence that names the rule", async () => {
  const operator = { deny: [{ rule: "git push", reason: "CI pushes." }] };
  expect((await judged({ operator }, "ls; git push 'a\n\u202e'")).explanation).toBe(
    "The operator's deny rule `git push` matches `git push 'a\\u{a}\\u{202e}'` (CI pushes).",
  );
  expect((await judged({ agent: { allow: ["ls"] } }, "ls > x")).explanation).toBe(
    "The command has a redirect that writes.",
  );
});

describe("the terms of an approval", () => {
  const operator = {
    ask: [
      { rule: "terraform apply", approvers: 2 },
      { rule: "deploy", not_submitter: true },
    ],
  };

  test("are the strictest of every rule that matches", async () => {
    const { terms } = await judged({ operator }, "ls; deploy; terraform -chdir=prod apply");
    expect(terms).toEqual({ approvers: 2, notSubmitter: true, grantable: false });
  });

  test.each(["terraform $VERB", "$X", "echo 'unclosed"])("are not escaped by %j", async (command) => {
    expect((await judged({ operator }, command)).terms).toMatchObject({ approvers: 2, grantable: false });
  });

  test("can be set for every call", async () => {
    const { terms } = await judged({ agent: { not_submitter: true } }, mcp("files", "read"));
    expect(terms).toEqual({ approvers: 1, notSubmitter: true, grantable: false });
  });
});

describe("always allow", () => {
  test.each([
    ["npm test -- a.test.ts", "npm test"],
    ["git status && npm run build", "npm run build"],
    ["rm -rf 'my build'", "exact:rm -rf 'my build'"],
    ["timeout 5 make", "exact:make"],
    ["sudo timeout 5 make test", "exact:sudo timeout 5 make test"],
    ["A='b c' CI=1 pytest -x", "A='b c' pytest"],
    ["RAILS_ENV=test rake db:drop", "exact:RAILS_ENV=test rake db:drop"],
    ["npm install", "exact:npm install"],
    ["npm install -D vitest", "npm install"],
    ["cd app && npm test | tail -5", "read-only:cd\nnpm test\nread-only:tail"],
    ["cat /etc/hosts", "exact:cat /etc/hosts"],
    ["echo 1 | python3 -", undefined],
    [[..."abcdefghijk"].join("; "), undefined],
    ['say “hi” "it\'s"', "exact:say '“hi”' 'it'\\''s'"],
    ['say "it\'s “so”"', "exact:say 'it'\\''s “so”'"],
    ["'A=1' x", undefined],
    ["'if' x", undefined],
    ["make && make install", "exact:make\nexact:make install"],
    ["make > log", undefined],
    ["make $TARGET", undefined],
    ["curl x", undefined],
    [mcp("files", "read_file"), "mcp:files/read_file"],
    [mcp("files", "*"), undefined],
    [fetchEffect("https://example.com/a?b"), "fetch:https://example.com"],
  ])("for %j offers %j, which then lets it run", async (effect, rule) => {
    const agent = { allow: ["git status"], ask: ["curl"] };
    expect((await judged({ agent }, effect)).terms.suggestedRule).toBe(rule);
    if (rule) expect(await evaluateKind({ agent, remembered: rule.split("\n") }, effect)).toBe("allow");
  });
});

test("plan mode refuses whatever may write, and grants nothing", async () => {
  const sources = { mode: "plan", agent: { default: "allow", allow: ["mcp:*"] } };
  for (const effect of ["touch x", "ls > x", "git diff --output=x", mcp("a", "b"), { kind: "write", path: "a" }]) {
    expect(await evaluateKind(sources, effect)).toBe("deny");
  }
  expect(await evaluateKind(sources, "git log | head -5")).toBe("allow");
  expect(await evaluateKind(sources, { kind: "read", path: "a" })).toBe("allow");
  expect(await evaluateKind({ mode: "plan" }, "git log")).toBe("ask");
  expect(await evaluateKind({ mode: "plan", agent: { preset: "sandbox" } }, shell("make", "sandboxed"))).toBe("deny");
});

test("an MCP rule names a server and its tools", async () => {
  const agent = { allow: ["mcp:files/read_*", "mcp:docs"], deny: ["mcp:*/delete"] };
  const calls = [
    mcp("files", "read_x"),
    mcp("files", "write"),
    mcp("docs", "any"),
    mcp("docs", "delete"),
    mcp("docs2", "a"),
  ];
  expect(await Promise.all(calls.map((call) => evaluateKind({ agent }, call)))).toEqual([
    "allow",
    "ask",
    "allow",
    "deny",
    "ask",
  ]);
});

test.each([
  ["https://EXAMPLE.com./a", "allow"],
  ["https://example.com:8443/", "ask"],
  ["https://example.com.evil.test/", "ask"],
  ["https://example.com@evil.test/", "ask"],
  ["https://a.b.example.org/", "allow"],
  ["https://notexample.org/", "ask"],
  ["https://example.net/docs/a", "allow"],
  ["http://example.net/docs/a", "ask"],
  ["https://example.net/docs-private", "ask"],
  ["https://example.net/docs/../x", "ask"],
  ["https://example.net/docs/..%2fx", "ask"],
  ["http://example.com:81//%41dmin/x", "deny"],
])("a fetch of %s is %s", async (url, verdict) => {
  const allow = ["fetch:example.com", "fetch:*.example.org", "fetch:https://example.net/docs"];
  expect(await evaluateKind({ agent: { allow, deny: ["fetch:example.com/admin"] } }, fetchEffect(url))).toBe(verdict);
});

test("allowing every fetch leaves out addresses and local names", async () => {
  const agent = { allow: ["fetch:*"] };
  expect(await evaluateKind({ agent }, fetchEffect("https://example.com"))).toBe("allow");
  for (const host of ["localhost:7234", "127.0.0.1", "2130706433", "[::1]", "db.internal"]) {
    expect(await evaluateKind({ agent }, fetchEffect(`http://${host}/`))).toBe("ask");
  }
});

test("settings combine so that an agent cannot loosen the operator's", async () => {
  const operator = { accept_drift: false, approval_ttl_seconds: 60, repeatable: ["mcp:docs/get_*"] };
  const agent = { accept_drift: true, approval_ttl_seconds: 600, repeatable: ["mcp:*"], preset: "sandbox" };
  const policy = await compilePolicy({ operator, agent });
  expect(policy).toMatchObject({
    acceptsDrift: false,
    approvalTtlSeconds: 60,
    wantsSandbox: true,
  });
  expect([mcp("docs", "get_page"), mcp("docs", "edit"), shell("ls")].map(policy.isRepeatable)).toEqual([
    true,
    false,
    false,
  ]);
  expect((await compilePolicy({ agent })).acceptsDrift).toBe(true);
});

test("an MCP server is no way around the operator's rules for commands", async () => {
  const refusal = async (operator, command, ...args) =>
    (await compilePolicy({ operator })).findServerRefusal({ command, args });
  expect(await refusal(undefined, "curl")).toBeUndefined();
  expect(await refusal({ deny: ["curl"] }, "npx", "server", "${workspaceFolder}")).toBeUndefined();
  expect(await refusal({ deny: ["curl"] }, "sh", "-c", "curl x")).toContain("deny rule `curl`");
  expect(await refusal({ deny: ["curl"] }, "${X:-curl}")).toContain("deny rule `curl`");
  expect(await refusal({ require_sandbox: true }, "server")).toBeDefined();
  expect(await refusal({ require_sandbox: true, allow: ["server"] }, "server")).toBeUndefined();
});

test.each([
  [{ allow: ["git 'status"] }, "is not valid bash"],
  [{ deny: ["git push *"] }, "has a wildcard"],
  [{ allow: ["npm run test:*"] }, "has a wildcard"],
  [{ allow: ["Bash(git status)"] }, "is not a command"],
  [{ deny: ["curl x | sh"] }, "exactly one command"],
  [{ deny: ["“git push”"] }, "typographic"],
  [{ deny: ["git push –force"] }, "typographic"],
  [{ deny: ["git\u00a0push"] }, "typographic"],
  [{ allow: ["cat $FILE"] }, "would expand"],
  [{ deny: ["CI=1 npm test"] }, "sets a variable"],
  [{ deny: ["path:.env"] }, "no known kind"],
  [{ allow: ["write:src"] }, "would change nothing"],
  [{ deny: ["fetch:exa*mple.com"] }, "is not an address"],
  [{ deny: [{ rule: "git push --force", match: ["git push -f"] }] }, 'does not match its example "git push -f"'],
  [{ allow: [{ rule: "git", not_match: ["git push"] }] }, "matches its not_match example"],
])("%j does not load", async (agent, cause) => {
  const error = { code: "invalid_policy", message: expect.stringContaining(cause) };
  await expect(compilePolicy({ agent })).rejects.toMatchObject(error);
});

test("rules whose examples hold load", async () => {
  const deny = [
    { rule: "rm -rf /*", match: ["sudo rm -fr /*"], not_match: ["rm -rf build"] },
    { rule: "mcp:db/drop_*", match: ["db/drop_table"], not_match: ["db/query"] },
    { rule: "read:*.pem", match: ["a/b.pem"], not_match: ["pem"] },
    { rule: "fetch:example.com", match: ["http://example.com/a"], not_match: ["http://example.org"] },
  ];
  expect(await evaluateKind({ agent: { deny } }, "rm -rf /*")).toBe("deny");
});
