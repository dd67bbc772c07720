// Files that people write, read from the disk as the product reads them.

import { truncateSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { readAttachments } from "../../../src/cli/input.js";
import { loadOperatorFile } from "../../../src/config/operator-file.js";
import { openUserFile } from "../../../src/config/user-file.js";
import { loadAgentFile } from "../../../src/control/agent-file.js";
import { readPlugin } from "../../../src/harness/plugin-package.js";
import { prepareSettings } from "../../../src/shell/network/settings.js";
import { computeLayout } from "../../../src/shell/sandbox/layout.js";
import { buildInstructions } from "../../../src/turn/instructions.js";
import { createIgnoreMatcher, loadOuterIgnoreRules } from "../../../src/workspace/ignore-rules.js";
import { tempDir } from "../../support/temp-dir.js";
import { countFiller, countMatches, cut, filler, keyed, refused, type Trials, throwIf, times } from "../trial.js";

const save = (name: string, text: string): string => join(tempDir({ [name]: text }), name);

const openYaml = (text: string) => openUserFile(save("agent.yaml", text), "invalid_agent");

const inAgentFile = (key: string, make: (size: number) => object, sizes = {}) =>
  refused(
    new RegExp(`agent.json:1:\\d+: .*${key}`),
    async (size) =>
      expect(await loadAgentFile(save("agent.json", JSON.stringify(make(size))))).toMatchObject(make(size)),
    sizes,
  );

const inPolicy = (key: string, make: (size: number) => object) => inAgentFile(key, (size) => ({ policy: make(size) }));

const inConfig = (key: string, make: (size: number) => unknown) =>
  refused(new RegExp(`config.json:1:\\d+: .*${key}`), async (size) => {
    const config = { [key]: make(size) };
    expect(await loadOperatorFile(tempDir({ "config.json": JSON.stringify(config) }))).toEqual(config);
  });

const inPlugin = (key: string, make: (size: number) => object[]) =>
  refused(new RegExp(`package.json:1:\\d+: .*${key}`), async (size) => {
    const usual = { id: "acme", activity: "ExecuteAcme", thread_id: "session", module: "./adapter.js" };
    const holdfast = { api: 1, harnesses: make(size).map((harness) => ({ ...usual, ...harness })) };
    const directory = tempDir({ "package.json": JSON.stringify({ name: "acme", holdfast }), "adapter.js": "" });
    expect(await readPlugin(directory, directory)).toMatchObject(make(size));
  });

const words = (count: number): string[] => times(count, (index) => `w${index}`);

const buildPrompt = (files: Record<string, string>) =>
  buildInstructions({ agent: { skills: ["s"] }, workspaceDir: tempDir(files), wantsOutput: false });

const buildSkillIndex = (frontMatter: string) => buildPrompt({ "s/a/SKILL.md": `---\n${frontMatter}\n---\n` });

const checkIgnored = (rule: string, path: string) =>
  throwIf(!createIgnoreMatcher(() => undefined, rule)(path) && "passed over");

export const USER_FILES: Trials = {
  "agents.fileBytes": refused("is over 1 MiB", (size) => loadAgentFile(save("agent.yaml", "name: a #".padEnd(size)))),
  "agents.fileDepth": refused("nested too deeply", (size) => openYaml(`a: ${"[".repeat(size)}${"]".repeat(size)}`), {
    far: 1000,
  }),
  "agents.fileAliases": refused(/agent.yaml:\d+:\d+: .*over 2000 aliases/, (size) =>
    openYaml(times(size, (index) => `- &a${index} x\n- *a${index}\n`).join("")),
  ),
  "agents.anchorAliases": async (limit) => {
    const repeat = (value: string, count: number) => openYaml(`- &a ${value}\n${"- *a\n".repeat(count)}`);
    await refused("repeat too much", (size) => repeat("x", size))(limit);
    await expect(repeat(`[${times(20_000, () => 0)}]`, limit)).rejects.toThrow("repeat too much");
  },
  "agents.nameChars": inAgentFile("name", (size) => ({ name: filler(size) })),
  "agents.modelChars": inAgentFile("model", (size) => ({ model: "openai:".padEnd(size, "m") })),
  "agents.instructionsChars": inAgentFile("instructions", (size) => ({ instructions: filler(size) }), { far: 5 }),
  "agents.descriptionChars": inAgentFile("description", (size) => ({
    subagents: { a: { description: filler(size) } },
  })),
  "agents.wallSeconds": inAgentFile("max_wall_seconds", (size) => ({ limits: { max_wall_seconds: size } })),
  "agents.commandTimeoutSeconds": inAgentFile("timeout", (size) => ({ limits: { command_timeout_seconds: size } })),
  "agents.setupCommands": inAgentFile("setup", (size) => ({ setup: words(size) })),
  "agents.setupCommandChars": inAgentFile("setup", (size) => ({ setup: [filler(size)] })),
  "agents.skillDirectories": inAgentFile("skills", (size) => ({ skills: words(size) })),
  "agents.secretReceivers": inAgentFile("commands", (size) => ({ secrets: { KEY: { commands: words(size) } } })),
  "sandbox.paths": inAgentFile("hidden", (size) => ({ sandbox: { hidden: words(size) } })),
  "sandbox.pathChars": inAgentFile("read_only", (size) => ({ sandbox: { read_only: [filler(size)] } })),
  "sandbox.hosts": inAgentFile("hosts", (size) => ({ sandbox: { hosts: times(size, (it) => `h${it}.example`) } })),
  "mcp.servers": inAgentFile("servers", (size) => ({ mcp_servers: keyed(size, { command: "true" }) })),
  "mcp.timeoutSeconds": inAgentFile("timeout_seconds", (size) => ({
    mcp_servers: { a: { command: "true", timeout_seconds: size } },
  })),

  "policy.rules": inPolicy("allow", (size) => ({ allow: words(size) })),
  "policy.ruleChars": inPolicy("deny", (size) => ({ deny: [filler(size)] })),
  "policy.examples": inPolicy("match", (size) => ({ ask: [{ rule: "ls", match: times(size, (it) => `ls ${it}`) }] })),
  "policy.reasonChars": inPolicy("reason", (size) => ({ deny: [{ rule: "ls", reason: filler(size) }] })),
  "policy.approvers": inPolicy("approvers", (size) => ({ approvers: size })),
  "policy.approvalTtlSeconds": inPolicy("approval_ttl_seconds", (size) => ({ approval_ttl_seconds: size })),

  "api.allowedHosts": inConfig("allowed_hosts", words),
  "operations.retentionDays": inConfig("retention_days", (size) => size),
  "plugins.listed": inConfig("plugins", words),
  "plugins.nameChars": inConfig("plugins", (size) => [filler(size)]),
  "chat.receivers": inConfig("ntfy", (size) =>
    times(size, (index) => ({ url: "https://ntfy.example", person: "owner", topic_env: `TOPIC_${index}` })),
  ),
  "webhooks.receivers": inConfig("webhooks", (size) =>
    times(size, (index) => ({ url: `https://receiver.example/${index}`, format: "slack" })),
  ),

  "plugins.harnesses": inPlugin("harnesses", (size) => words(size).map((id) => ({ id }))),
  "plugins.models": inPlugin("models", (size) => [{ models: times(size, (index) => `acme:${index}`) }]),
  "plugins.harnessIdChars": inPlugin("id", (size) => [{ id: filler(size) }]),
  "plugins.activityNameChars": inPlugin("activity", (size) => [{ activity: filler(size) }]),

  "prompt.agentsFileBytes": cut(async (size) => countFiller(await buildPrompt({ "AGENTS.md": filler(size) })), {
    far: 1000,
  }),
  "prompt.skills": cut(async (size) =>
    countMatches(await buildPrompt(keyed(size, "A skill.", (index) => `s/${index}/SKILL.md`)), /A skill\./g),
  ),
  "prompt.skillFolders": refused("not listed", async (size) => {
    const prompt = await buildPrompt({ ...keyed(size - 1, "", (index) => `s/${index}`), "s/z/SKILL.md": "The last." });
    throwIf(!prompt.includes("The last.") && "not listed");
  }),
  "prompt.skillHeadBytes": refused(
    "not read",
    async (size) => throwIf(!(await buildSkillIndex(`#${filler(size)}\nname: late`)).includes("- late") && "not read"),
    { margin: 30 },
  ),
  "prompt.skillNameChars": cut(async (size) => countFiller(await buildSkillIndex(`name: ${filler(size)}`))),
  "prompt.skillDescriptionChars": cut(async (size) =>
    countFiller(await buildSkillIndex(`description: ${filler(size)}`)),
  ),

  "workspace.ignoreRuleChars": refused("passed over", (size) => checkIgnored(filler(size), filler(size))),
  "workspace.ignoreFileBytes": refused("read as empty", async (size) => {
    const top = tempDir({ ".git/info/exclude": "build\n#".padEnd(size) });
    throwIf((await loadOuterIgnoreRules({ top, gitDir: join(top, ".git") }, top)).length === 0 && "read as empty");
  }),

  "cli.attachmentBytes": refused(
    "over the limit of 11 MiB",
    async (size) => {
      const path = save("data.bin", "");
      truncateSync(path, size);
      expect(Buffer.byteLength((await readAttachments([path]))[0].base64, "base64")).toBe(size);
    },
    { far: 1000 },
  ),

  "sandbox.settingsBytes": refused(
    "not read",
    (size) => {
      const HOME = tempDir({ ".npmrc": "registry=https://mirror.example/\n#" });
      truncateSync(join(HOME, ".npmrc"), size);
      const places = { workspaceDir: tempDir(), dir: tempDir(), shownDir: "/settings", cacheDir: "/cache" };
      const { mirrorRules } = prepareSettings({ ...places, hosts: ["npm"], environment: { HOME } });
      throwIf(!JSON.stringify(mirrorRules).includes("mirror.example") && "not read");
    },
    { far: 1000 },
  ),
  "sandbox.repositories": cut((size) => {
    const gitDirs = times(size, (index) => `${index}/.git`);
    const workspaceDir = tempDir(keyed(size, "", (index) => gitDirs[index]));
    const scope = { workspaceDir, home: tempDir(), definition: {}, protectedPaths: [] };
    const { readOnly } = computeLayout(scope, tempDir(), { HOME: tempDir() }, { gitDirs });
    return readOnly.filter(({ path }) => /\/\d+\/\.git$/.test(path)).length;
  }),
};
