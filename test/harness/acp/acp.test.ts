import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isBridgeCall, toEngineCalls } from "../../../src/harness/acp/client.js";
import { resolveAgentCommand } from "../../../src/harness/acp/launch.js";
import { identifyProcess } from "../../../src/os/processes.js";
import { startTestStack } from "../../support/stack.js";
import { tempDir } from "../../support/temp-dir.js";
import { waitFor } from "../../support/wait-for.js";
import { ALLOW_ALL, statuses } from "../../turn/driver.js";
import { ACCEPTED, COMMAND, driveAcp, release, SLOW_COMMAND, SMALL_AGENT, setbackOf, wants } from "../external/rig.js";
import { heard, lastHeard } from "../external/script.js";

const own = (name, command) => ({ calls: [{ name, args: { command } }] });

test("an agent dies with its killed worker, however stubborn, and the next worker finishes without a second run", async () => {
  const PID_FILE = join(tempDir(), "pid");
  const small = { ...SMALL_AGENT, profile: "opencode", env: { PID_FILE, STUBBORN: "1" } };
  const configure = (agent) => JSON.stringify({ acp_agents: { small: agent } });
  const stack = await startTestStack({
    provider: "openai",
    script: wants(SLOW_COMMAND),
    homeFiles: { "config.json": configure(small) },
  });
  const { id } = await stack.submit("The task", { agent: { harness: "acp", acp: { agent: "small" }, ...ALLOW_ALL } });
  await waitFor("the command to start", () => existsSync(join(stack.workspace, "log")));
  const pid = Number(readFileSync(PID_FILE, "utf8"));
  expect(await identifyProcess(pid)).toBeDefined();
  await stack.worker.kill();
  await waitFor("the agent to end", async () => !(await identifyProcess(pid)));

  writeFileSync(join(stack.home, "config.json"), configure({ ...small, env: {} }));
  release(stack);
  await stack.worker.start();
  expect((await stack.waitForPhase(id, "COMPLETED")).result).toBe("Done.");
  expect(readFileSync(join(stack.workspace, "log"), "utf8")).toBe("ran\n");
});

test("a command that a listed agent asks leave for is held and run by Holdfast, and asking again runs nothing", async () => {
  const script = (request) => {
    if (lastHeard(request).includes("not run again")) return "Done.";
    return request.messages.at(-1).role === "tool" ? "Refused." : own("bash", COMMAND);
  };
  const d = await driveAcp("listed", { script });
  const held = await d.run("The task");
  expect([held.pending_approvals[0].args, d.read("log")]).toEqual([{ command: COMMAND }, undefined]);
  const done = await d.answer(held, "approve");
  expect([done.result, statuses(done), d.read("log")]).toEqual(["Done.", ["COMPLETED"], "ran\n"]);
  expect(heard(d.model.requests.at(-1))).toContain("out-42");
});

test("what a listed agent does without asking is reported", async () => {
  const d = await driveAcp("listed", { script: [own("sneak", "touch x"), "Done."] });
  expect(await d.transcript((await d.run("The task")).id)).toContain("without asking, so it was not gated: touch x");
});

test("an agent that offers a shell despite its profile is stopped before any model sees it", async () => {
  const d = await driveAcp("profiled", { env: { OWN_TOOLS: "bash" }, script: [] });
  expect((await d.run("The task")).error).toMatchObject({
    code: "gate_unverified",
    message: expect.stringContaining("(bash)"),
  });
  expect(d.model.requests).toEqual([]);
});

test.each(["bash", "sneak"])("an agent with a profile that turns to a hidden %s tool is stopped", async (tool) => {
  const d = await driveAcp("profiled", { script: [own(tool, "true"), () => new Promise(() => {})] });
  expect(await d.run("The task")).toMatchObject({ phase: "FAILED", error: { code: "gate_unverified" } });
});

test("the relay prices each request, and makes none past the cost limit", async () => {
  const usage = { inputTokens: 1_000_000, cacheReadTokens: 0, outputTokens: 0 };
  const agent = { ...ALLOW_ALL, limits: { max_cost_usd: 1 } };
  const d = await driveAcp("profiled", { agent, script: (request) => ({ ...wants("true")(request), usage }) });
  expect(await d.run("Spend")).toMatchObject({ error: { code: "cost_limit" }, usage: { steps: 1, cost_usd: 2 } });
  expect(d.model.requests).toHaveLength(1);
});

test("a provider's refusal fails the execution in the provider's words, and an outage gets another turn", async () => {
  const statusOf = { "Bad key": 401, "Bad request": 400, Outage: 503 };
  const d = await driveAcp("profiled", {
    script: ({ task }) => ({ error: { status: statusOf[task], message: task } }),
  });
  expect((await d.run("Bad key")).error).toMatchObject({
    code: "model_auth",
    message: expect.stringContaining("OPENAI_API_KEY"),
  });
  expect((await d.run("Bad request")).error).toMatchObject({ code: "model_rejected" });
  expect(await setbackOf(d, "Outage")).toContain("answered 503");
});

test("an agent that cannot load a session is refused, and one that dies gets another turn", async () => {
  const d = await driveAcp("listed", { env: { CANNOT_LOAD: "1" }, script: [] });
  expect((await d.run("The task")).error?.message).toContain("cannot load a session");
  const dying = await driveAcp("listed", { env: { NODE_OPTIONS: "--no-such-option" }, script: [] });
  expect(await setbackOf(dying, "The task")).toMatch(/exited with code 9, after printing: .*no-such-option/);
});

test("only a profile or a command that the operator has accepted is started, and never from the workspace", () => {
  const workspaceDir = tempDir();
  writeFileSync(join(workspaceDir, "opencode"), "#!/bin/sh\n", { mode: 0o755 });
  const choose =
    (name, listed = {}) =>
    () =>
      resolveAgentCommand(
        {
          agent: { acp: name && { agent: name } },
          workspaceDir,
          environment: { PATH: `${workspaceDir}:.:${tempDir()}` },
        },
        listed,
      );
  expect(choose(undefined)).toThrow("names no ACP agent");
  expect(choose("constructor")).toThrow("has not accepted an ACP agent named constructor");
  expect(choose("mine", { mine: SMALL_AGENT })).toThrow("has not accepted");
  expect(choose("opencode")).toThrow("npm install -g opencode-ai@");
  expect(choose("mine", { mine: { ...SMALL_AGENT, ...ACCEPTED } })().env.PATH).not.toContain(workspaceDir);
});

test.each([
  [
    { kind: "execute", rawInput: { command: ["sh", "-c", "echo 'a'"] } },
    "execute",
    { command: "sh -c 'echo '\\''a'\\'''" },
  ],
  [
    { kind: "execute", rawInput: { command: "a; b", cwd: "/w/x y" } },
    "execute",
    { command: "cd -- '/w/x y' || exit\na; b" },
  ],
  [
    { kind: "edit", content: [{ type: "diff", path: "/w/a", newText: "n" }] },
    "write_file",
    { file_path: "/w/a", content: "n" },
  ],
  [
    { kind: "edit", content: [{ type: "diff", path: "/w/a", oldText: "o", newText: "n" }] },
    "edit_file",
    { file_path: "/w/a", old_string: "o", new_string: "n" },
  ],
  [{ kind: "execute", rawInput: { command: ["A=b", "ls"] } }, "execute", { command: "command A=b ls" }],
  [{ kind: "fetch", rawInput: { url: "https://example.com" } }, "web_fetch", { url: "https://example.com" }],
])("a permission request becomes the call that does the same: %j", (request, tool, args) => {
  expect(toEngineCalls(request, "/w")).toEqual([{ tool, args }]);
});

test("a request that says too little becomes no call, and a command cannot pose as the bridge", () => {
  expect(toEngineCalls({ kind: "execute", title: "rm -rf x" }, "/w")).toEqual([]);
  expect(isBridgeCall({ kind: "other", title: "holdfast_execute" }, ["execute"])).toBe(true);
  expect(isBridgeCall({ kind: "execute", title: "holdfast_execute" }, ["execute"])).toBe(false);
});
