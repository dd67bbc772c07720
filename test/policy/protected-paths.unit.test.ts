// biome-ignore-all lint/suspicious/noTemplateCurlyInString: MCP files write references this way
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { listProtectedPaths } from "../../src/policy/protected-paths.js";
import { tempDir } from "../support/temp-dir.js";
import { evaluateKind, judged } from "./verdicts.js";

const write = (path, recursive = false) => ({ kind: "write", path, recursive });

describe("protected configuration", () => {
  const sources = { agent: { default: "allow" }, remembered: ["cp"], protectedPaths: ["agents/Coder.yaml"] };

  test.each([
    write(".git/hooks/pre-commit"),
    write(".GIT/Config"),
    write(".g\u200cit/config"),
    write("vendor/lib/.git/hooks/post-merge"),
    write("vendor/.git"),
    write("planted/HEAD"),
    write(".cursor/hooks.json"),
    write("agents/coder.YAML"),
    write("agents", true),
    "echo x > .git/hooks/pre-commit",
    "echo x >> ./src/../.git/config",
    "cd .git && echo x > config",
    "cp x .git/hooks/",
    "sed -i s/ask/allow/ /home/me/project/agents/coder.yaml",
    "dd of=.mcp.json",
    "mv agents elsewhere",
    "git config core.hooksPath x",
    "git -C . config core.hooksPath x",
    "echo x > ~/.holdfast/policy.yaml",
    "git config --global user.name x",
    "python3 fix.py .mcp.json",
    "perl -i -pe s/a/b/ .mcp.json",
    "./cat .mcp.json",
  ])("needs a person for %j", async (effect) => {
    const judgement = await judged(sources, effect);
    expect(judgement.terms).toEqual({ approvers: 1, notSubmitter: false, grantable: false });
  });

  test.each([
    write(".gitignore"),
    write(".github/workflows/ci.yml"),
    write("agents/other.yaml"),
    { kind: "read", path: ".git/config" },
    "cat .git/config agents/coder.yaml",
    "git config --get user.name",
    "git config user.name",
    "git add .claude/settings.json",
    "bash .claude/skills/pdf/run.sh a.pdf",
    "cat .claude/skills/*/SKILL.md",
    "grep -r --exclude-dir=.claude --no-messages key .",
    "git add . && git reset HEAD",
    "rm .git/index.lock",
    "touch /home/me/.holdfast/workspaces/sessions/ses_1/a",
  ])("does not hold %j", async (effect) => expect(await evaluateKind(sources, effect)).toBe("allow"));

  test("includes link targets, git's hooks path, and the files that Holdfast reads or starts", () => {
    const workspaceDir = tempDir({
      ".git/config": "[core]\n\thooksPath = .husky/_\n",
      "real.yaml": "",
      "server.js": "",
    });
    symlinkSync("../scripts/hooks", join(workspaceDir, ".git/hooks"));
    symlinkSync("real.yaml", join(workspaceDir, "agent.yaml"));
    const paths = listProtectedPaths({
      workspaceDir,
      home: join(workspaceDir, "state"),
      agentFile: join(workspaceDir, "agent.yaml"),
      agent: { mcp_servers: { own: { command: "node", args: ["server.js", "."] } } },
    });
    const expected = [".git/hooks", "scripts/hooks", ".husky", "state", "agent.yaml", "real.yaml", "server.js"];
    expect(paths).toEqual(expect.arrayContaining(expected));
  });

  test.each([
    { command: "node", args: ["${workspaceFolder}/tools/server.js"] },
    { command: "node", args: ["server.js"], cwd: "tools" },
    { command: "./server.js", cwd: "${workspaceFolder}/tools" },
    { command: "node", args: ["--import=./tools/server.js"] },
    { command: "node", args: ["${PROJECT_DIR:-.}/tools/server.js"] },
  ])("includes the file that starts the server %j", (own) => {
    const workspaceDir = tempDir({ "tools/server.js": "" });
    expect(listProtectedPaths({ workspaceDir, agent: { mcp_servers: { own } } })).toContain("tools/server.js");
  });

  test.each([
    "mcp_servers: ../my servers.json # shared\r\n",
    '{"mcpServers": "../my servers.json"}',
    Buffer.from("\ufeffmcp_servers: '../my servers.json'", "utf16le"),
  ])("includes the list of servers that the agent file names (%#)", (text) => {
    const workspaceDir = tempDir({ "agents/a.yaml": text, "my servers.json": "" });
    const agentFile = join(workspaceDir, "agents/a.yaml");
    expect(listProtectedPaths({ workspaceDir, agentFile })).toContain("my servers.json");
  });

  test("leaves out a home that holds the workspace", () => {
    const home = tempDir({ "workspaces/a/file": "" });
    const workspaceDir = join(home, "workspaces/a");
    expect(listProtectedPaths({ workspaceDir, home })).toEqual(listProtectedPaths({ workspaceDir }));
  });
});

test.each([
  [{ kind: "read", path: "api/.ENV" }, "deny"],
  [{ kind: "read", path: ".env.example" }, "allow"],
  [write("db/migrations/a/1.sql"), "deny"],
  [write("other/db/migrations/1.sql"), "allow"],
  [write("db", true), "deny"],
  [write("build", true), "allow"],
  ["cat .env", "deny"],
  ["wc < api/.env", "deny"],
  ["cat .en?", "ask"],
  ["echo .env >> .gitignore; echo $?", "allow"],
  ["echo .env | xargs cat", "ask"],
  ["grep -n .env .gitignore", "allow"],
  ["grep -n key .env", "deny"],
  ["grep .env -e key", "deny"],
  ["grep -f .env a", "deny"],
  ["cd db; echo x > migrations/1.sql", "deny"],
  ["rm db/migrations/1.sql", "ask"],
  ["cat db/migrations/1.sql", "allow"],
])("under path rules %j is %s", async (effect, verdict) => {
  const agent = { default: "allow", deny: ["read:.env", "write:db/migrations"] };
  expect(await evaluateKind({ agent }, effect)).toBe(verdict);
});

test.each([
  ["cat /home/me/.claude/app/a.ts", "allow"],
  ["touch /home/me/.claude/app/a.ts", "allow"],
  ["touch /home/me/.claude/app/.git/config", "ask"],
  ["touch /home/me/.claude/app/../settings.json", "ask"],
  ["cat /home/me/.claude/app/../token", "ask"],
  ["cat /home/me/.claude/app2/a.ts", "ask"],
])("an absolute path counts as inside only where it is: %j is %s", async (command, verdict) => {
  const sources = { workspaceDir: "/home/me/.claude/app", agent: { preset: "read-only", allow: ["touch"] } };
  expect(await evaluateKind(sources, command)).toBe(verdict);
});
