import { execSync } from "node:child_process";
import { appendFileSync, cpSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { saveTrustedDigest } from "../../../src/cli/setup/answers.js";
import { loadProjectAgent } from "../../../src/cli/setup/default-agent.js";
import { addRestrictions, loadProjectFile } from "../../../src/cli/setup/project-file.js";
import { listProjectFiles, PROJECT_FILE } from "../../../src/cli/setup/project-path.js";
import { formatProjectFile } from "../../../src/cli/setup/questions.js";
import { applyPreset } from "../../../src/domain/presets.js";
import { compilePolicy } from "../../../src/policy/policy.js";
import { tempDir } from "../../support/temp-dir.js";
import { GIT_ENVIRONMENT } from "../../workspace/sample.js";

beforeEach(() => void vi.stubEnv("HOLDFAST_HOME", tempDir()));
afterEach(() => void vi.unstubAllEnvs());

const load = (root: string, below = "") => loadProjectFile(join(root, PROJECT_FILE), join(root, below));

const WITH_SERVER = {
  [PROJECT_FILE]: "mcp_servers: ../.mcp.json\n",
  ".mcp.json": '{"mcpServers": {"own": {"command": "node", "args": ["server.js"]}}}',
  "server.js": "",
  "src/index.js": "",
};

async function trusted(files: Record<string, string>): Promise<string> {
  const root = tempDir(files);
  const { path, digest, trust } = await load(root);
  expect(trust).toBe("new");
  await saveTrustedDigest(path, digest);
  return root;
}

test.each([PROJECT_FILE, ".mcp.json", "server.js"])("one more byte in %s ends the trust", async (name) => {
  const root = await trusted(WITH_SERVER);
  appendFileSync(join(root, "src/index.js"), "other work");
  expect([(await load(root)).trust, (await load(root, "src")).trust]).toEqual(["trusted", "trusted"]);
  appendFileSync(join(root, name), "\r");
  expect([(await load(root)).trust, (await load(root, "src")).trust]).toEqual(["changed", "changed"]);
});

test("trust does not travel with a copy of the project", async () => {
  const copy = tempDir();
  cpSync(await trusted(WITH_SERVER), copy, { recursive: true });
  expect((await load(copy)).trust).toBe("new");
});

test("trust holds for the same bytes in each of a repository's worktrees, and is taken back in all", async () => {
  const [main, one, two] = [await trusted(WITH_SERVER), tempDir(), tempDir()];
  const script = `git init -q; git add -A; git commit -qm first; git worktree add -q ${one}; git worktree add -q ${two}`;
  execSync(script, { cwd: main, env: GIT_ENVIRONMENT });
  const trusts = () => Promise.all([main, one, two].map(async (root) => (await load(root)).trust));
  appendFileSync(join(two, "server.js"), "other");
  expect(await trusts()).toEqual(["trusted", "trusted", "changed"]);
  const { path, digest } = await load(two);
  await saveTrustedDigest(path, digest);
  expect(await trusts()).toEqual(["trusted", "trusted", "trusted"]);
  await saveTrustedDigest(path, undefined);
  expect(await trusts()).toEqual(["new", "new", "new"]);
});

test("an untrusted file keeps only what holds or refuses calls", () => {
  const policy = { preset: "sandbox", default: "allow", allow: ["sh"], ask: ["make"], deny: ["git push"] };
  const agent = { policy, model: "a:b", sandbox: { network: true }, secrets: { A: {} }, mcp_servers: { a: {} } };
  expect(addRestrictions({}, [agent])).toEqual({ policy: { ask: ["make"], deny: ["git push"] } });
});

test("an untrusted file in a subdirectory lifts none of the project's rules", async () => {
  const root = await trusted({
    [PROJECT_FILE]: "policy: { default: deny, deny: [curl] }",
    [`app/${PROJECT_FILE}`]: "policy: { default: allow, ask: [sh], deny: [make] }",
  });
  const { agent } = await loadProjectAgent(join(root, "app"), {});
  expect(agent).toEqual({ policy: { default: "deny", deny: ["curl", "make"] } });
});

test("the file and its list of servers are shown as text that a terminal does not obey", async () => {
  const root = tempDir({ ...WITH_SERVER, [PROJECT_FILE]: "# \x1b[2K\u202e\rmcp_servers: ../.mcp.json" });
  const shown = formatProjectFile(await load(root)).join("\n");
  expect(shown).toMatch(
    /# ⟨ESC⟩\[2K⟨U\+202E⟩\n.*mcp_servers:.*"command": "node".*1 MCP server.*It runs: .*server\.js/s,
  );
});

test.each(["/dev/zero", "nowhere"])("a link to %s is refused unread", async (target) => {
  const root = tempDir({ ".holdfast/.keep": "" });
  symlinkSync(target, join(root, PROJECT_FILE));
  await expect(load(root)).rejects.toThrow("is not a regular file");
});

test("the search goes up to the repository's top, and passes over the home", () => {
  const root = tempDir({ [PROJECT_FILE]: "{}", "a/b/.keep": "", "repo/.git/HEAD": "", "repo/src/.keep": "" });
  expect(listProjectFiles(join(root, "a/b"))).toEqual([join(root, PROJECT_FILE)]);
  expect(listProjectFiles(join(root, "repo/src"))).toEqual([]);
  vi.stubEnv("HOLDFAST_HOME", join(root, ".holdfast"));
  expect(listProjectFiles(join(root, "a/b"))).toEqual([]);
});

test.each([
  ["write:app/db/migrations", "migrations/1.sql", "deny"],
  ["write:app/db/migrations", "schema.sql", "allow"],
  ["write:/APP", "schema.sql", "deny"],
  ["write:db", "schema.sql", "deny"],
  ["write:*/db/*.sql", "schema.sql", "deny"],
  ["write:app/**/*.sql", "old/schema.sql", "deny"],
  ["write:app/*.sql", "schema.sql", "allow"],
  ["write:lib/db/*.sql", "schema.sql", "allow"],
])("in app/db, the project's deny rule %s gives %s the verdict %s", async (rule, path, verdict) => {
  const { agent } = await load(tempDir({ [PROJECT_FILE]: `policy: { deny: ["${rule}"] }` }), "app/db");
  expect((await compilePolicy({ agent: agent.policy })).evaluate({ kind: "write", path }).kind).toBe(verdict);
});

test("in a subdirectory, the sandbox's paths still start at the project's root", async () => {
  const root = tempDir({ [PROJECT_FILE]: "sandbox: { hidden: [app/keys, ~/clients], read_only: [app] }" });
  const { agent } = await load(root, "app/db");
  expect(agent.sandbox).toEqual({ hidden: [join(root, "app/keys"), "~/clients"], read_only: ["."] });
});

test("a preset replaces the agent's own, and opens the registries only if the agent names no network", () => {
  const policy = { preset: "read-only", deny: ["git push"] };
  expect(applyPreset({ policy }, "ask")).toEqual({ policy: { deny: ["git push"] } });
  expect(applyPreset({ policy: { preset: "sandbox" } }, "ask")).toEqual({ policy: {}, sandbox: true });
  expect(applyPreset({ policy, sandbox: { hidden: ["a"] } }, "sandbox")).toEqual({
    policy: { ...policy, preset: "sandbox" },
    sandbox: { hidden: ["a"], hosts: ["registries"] },
  });
  for (const sandbox of [{ network: false }, { hosts: [] }])
    expect(applyPreset({ sandbox }, "sandbox").sandbox).toEqual(sandbox);
});
