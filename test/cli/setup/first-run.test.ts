import { appendFileSync, existsSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { hasSandbox } from "../../shell/rig.js";
import { holdfast } from "../pseudo-terminal.js";
import { report, shareStack, shell } from "../shared-stack.js";

const scene = shareStack();
const FILE = ".holdfast/agent.yaml";
const QUESTION = "What may an agent run without asking you?";

test("the first run in a terminal asks once, and the answer counts only in a terminal", async () => {
  const { stack, inTerminal, cli, task } = scene([shell("ls"), "Done."]);
  rmSync(join(stack.home, "preset"));
  const first = inTerminal(["run", task]);
  await first.shows(QUESTION, "[r] read-only", hasSandbox ? "sandbox (recommended)" : "There is no sandbox");
  first.type("r");
  expect((await first.finished).code).toBe(0);

  const second = await inTerminal(["run", task]).finished;
  expect(second).toEqual({ code: 0, screen: expect.not.stringContaining(QUESTION) });
  expect((await cli(["run", task])).code).toBe(3);
  expect((await cli(["run", task, "--preset", "read-only"])).code).toBe(0);

  await cli(["preset", "ask"]);
  await inTerminal(["run", task]).shows("Run this command?");
});

test("a project's file grants nothing until it is trusted, and nothing once it has changed", async () => {
  const text = "policy: { allow: [touch] }\nmcp_servers: { a: { command: touch, args: [/dev/null, started] } }\n";
  const { inShell, cli, task, cwd, read } = scene([shell("touch ran"), "Done."], { [FILE]: text });
  expect(await cli(["run", task])).toMatchObject({ code: 3, stderr: expect.stringContaining("is not trusted") });
  expect(read("started")).toBeUndefined();

  mkdirSync(join(cwd, "src"));
  const terminal = inShell(`cd src && exec ${holdfast("run", task)}`);
  await terminal.shows("Trust it?", "policy: { allow: [touch] }", "[y] trust it");
  terminal.type("y");
  expect((await terminal.finished).code).toBe(0);
  expect([read("src/ran"), read("started")]).toEqual(["", ""]);

  rmSync(join(cwd, "started"));
  appendFileSync(join(cwd, FILE), "# edited\n");
  expect(await cli(["run", task])).toMatchObject({ code: 3, stderr: expect.stringContaining("has changed since") });
  expect(read("started")).toBeUndefined();
});

test("init writes a file that runs use at once, and replaces one only when forced", async () => {
  const { cli, task, cwd, read } = scene([shell("make test"), "Done."], { Makefile: "test:\n\ttrue\n" });
  expect((await cli(["init", "--preset", "read-only"])).stdout).toContain("- make test");
  expect((await cli(["run", task])).code).toBe(0);
  expect((await cli(["preset", "ask"])).stderr).toContain(`${FILE} decides instead`);

  appendFileSync(join(cwd, FILE), "name: mine\n");
  expect(await cli(["init"])).toMatchObject({ code: 1, stderr: expect.stringContaining("already exists") });
  await cli(["init", "--force"]);
  expect(read(`${FILE}.bak`)).toContain("name: mine");
});

test("a host that the repository names is not trusted by init, and a script must quote the digest", async () => {
  const { cli } = scene([], { "package.json": "{}", ".npmrc": "registry=https://npm.example" });
  const { definition, trusted } = JSON.parse((await cli(["init", "--preset", "sandbox", "--json"])).stdout);
  expect([definition.sandbox.hosts, trusted]).toEqual([["npm", "npm.example"], false]);

  const { code, stderr } = await cli(["trust"]);
  expect([code, (await cli(["trust", "--digest", "0"])).code]).toEqual([2, 1]);
  expect((await cli(["trust", "--digest", /--digest (\w+)/.exec(stderr)[1]])).stdout).toContain("Trusted");
});

test("an agent's command can neither trust a file nor change the remembered preset", async () => {
  const own = (...args: string[]) => `HOLDFAST_HOME=$(cat home) ${holdfast(...args)}`;
  const digest = `$(${own("trust", "--json")} | sed -n 's/.*"digest": "\\(.*\\)".*/\\1/p')`;
  const attempts = `${own("init")}; ${own("trust", "--digest")} ${digest}; ${own("preset", "read-only")}`;
  const { stack, cli, cwd, submit } = scene([shell("sh attempts.sh"), report], { "attempts.sh": attempts });
  appendFileSync(join(cwd, "home"), stack.home);
  const { id } = await submit({ agent: { policy: { default: "allow" } } });
  const { result } = await stack.waitForPhase(id, "COMPLETED");

  expect(result.match(/a process that an agent started/g)).toHaveLength(2);
  expect(existsSync(join(cwd, FILE))).toBe(true);
  expect(JSON.parse((await cli(["trust", "--json"])).stdout).trusted).toBe(false);
  expect(JSON.parse((await cli(["preset", "--json"])).stdout).preset).toBe("ask");
});
