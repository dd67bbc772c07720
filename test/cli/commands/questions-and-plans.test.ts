import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createClient } from "../../../src/client/index.js";
import { waitFor } from "../../support/index.js";
import { report, shareStack } from "../shared-stack.js";

const scene = shareStack();

const ask = (question: string) => ({
  calls: [{ name: "ask_user", args: { question, options: ["Postgres", "SQLite"] } }],
});
const lastMessage = ({ messages }) => `Heard: ${messages.at(-1).text}`;

test("at a terminal the agent asks, and a number, words or a skip answer it", async () => {
  const questions = ["Which\x1b[2J one?", "And then?", "Last?"];
  const { task, inTerminal, latest, stack } = scene([...questions.map(ask), "Done."]);
  const terminal = inTerminal(["run", task]);
  for (const [shown, keys] of [
    ["one?", "2\r"],
    ["And then?", "skip nothing\r"],
    ["Last?", "draft"],
  ]) {
    await waitFor(shown, async () => /Type an option's number/.test((await terminal.screen()).split(shown)[1] ?? ""));
    terminal.type(keys);
  }
  for (const shown of ["› draft", "[s] skip", "› draft"]) {
    await terminal.shows(shown);
    terminal.type("\x1b");
  }
  await terminal.shows("[s] skip");
  terminal.type("s");
  expect(await terminal.finished).toMatchObject({ code: 0, screen: expect.stringContaining("2. SQLite") });
  expect(terminal.output.stdout).not.toContain("Which\x1b[2J");
  expect((await stack.client.executions.get((await latest()).id)).tool_calls).toMatchObject([
    { output: "SQLite" },
    { output: "skip nothing" },
    { status: "SKIPPED" },
  ]);
});

test("with no terminal the agent asks too, except in CI, and a command answers", async () => {
  const { task, cli, offers } = scene([({ tools }) => (tools.includes("ask_user") ? ask("Which?") : "Alone."), report]);
  expect((await cli(["run", task], { env: { CI: "true" } })).stdout).toContain("Alone.");
  const waiting = await cli(["run", task]);
  const [{ id, binding, execution_id }] = await offers();
  expect(waiting).toMatchObject({ code: 3, stdout: expect.stringContaining(`holdfast answer ${id} --binding`) });
  expect((await cli(["approve", id, "--binding", binding])).stderr).toContain("use holdfast answer");
  expect((await cli(["answer", "Postgres"])).stderr).toContain("nothing was decided");
  expect((await cli(["answer", id.slice(4, 12), "-"], { input: "\ufeffBoth,\r\nin turn\r\n" })).code).toBe(0);
  const { result } = JSON.parse((await cli(["watch", execution_id, "--json"])).stdout);
  expect(result).toBe("Told: The user answered: Both,\nin turn");
});

test("a submitter answers the questions of their own run, with secrets masked, and decides nothing else", async () => {
  const { task, stack } = scene([
    { calls: [...ask("Which?").calls, { name: "execute", args: { command: "true" } }] },
    "Done.",
  ]);
  const [author, other] = await Promise.all(
    ["author", "other"].map(async (name) => {
      const { token } = await stack.client.tokens.create({ name, role: "submitter" });
      return createClient({ url: stack.url, token });
    }),
  );
  const { id: agent_id } = await stack.client.agents.create({ name: "asker", questions: true });
  const instance = await stack.client.instances.create({ agent_id, secrets: { KEY: "a-long-secret-value" } });
  const { id } = await author.executions.create({ message: task, agent: instance.id });
  const [question, command] = await stack.waitForApprovals(id);
  const answer = { action: "answer", binding: question.binding, comment: "Use a-long-secret-value" } as const;
  await expect(other.approvals.decide(question.id, answer)).rejects.toMatchObject({ code: "forbidden" });
  for (const action of ["approve", "skip", "answer"] as const) {
    const decision = { action, binding: command.binding, comment: "Yes" };
    await expect(author.approvals.decide(command.id, decision)).rejects.toMatchObject({ code: "forbidden" });
  }
  expect(await author.approvals.decide(question.id, answer)).toMatchObject({ state: "answered" });
  expect((await author.executions.get(id)).tool_calls[0].output).toBe("Use [masked:KEY]");
  const skipped = await stack.client.approvals.decide(command.id, {
    ...answer,
    action: "skip",
    binding: command.binding,
  });
  expect(skipped.decisions).toMatchObject([{ comment: "Use [masked:KEY]" }]);
});

test("at a terminal a plan is sent back, then edited and approved, and the work follows", async () => {
  const write = ({ messages }) => ({
    calls: [{ name: "write_file", args: { file_path: "done", content: messages.at(-1).text } }],
  });
  const { task, inTerminal, read } = scene(["Use a cache.", lastMessage, write, "Finished."]);
  const terminal = inTerminal(["run", "--plan", task], { env: { VISUAL: "echo Use an index. >" } });
  const press = async (key: string, after: string, prompt: string) => {
    await waitFor(prompt, async () => (await terminal.screen()).split(after)[1]?.includes(prompt));
    terminal.type(key);
  };
  await press("r", "Use a cache.", "[r] send back");
  await press("No cache\r", "Use a cache.", "What should change?");
  await press("e", "Heard: No cache", "[e] edit");
  await press("y", "Use an index.", "[y] approve the edit");
  expect(await terminal.finished).toMatchObject({ code: 0, screen: expect.stringContaining("Finished.") });
  expect(read("done")).toMatch(/replaces yours\.\n\nUse an index\.$/);
});

test("a script approves a plan by its binding from a shell with no key, and an open prompt follows", async () => {
  const { task, cwd, cli, inTerminal, stack } = scene(["Use a cache.", lastMessage]);
  const planner = { env: { HOLDFAST_MODEL: "anthropic:claude-planner" } };
  const { id, plan } = JSON.parse((await cli(["run", "--plan", "--json", task], planner)).stdout);
  const terminal = inTerminal(["plan"]);
  await terminal.shows("Use a cache.", "[y] approve and start");
  expect(await cli(["plan", id, "--approve"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(plan.binding),
  });
  writeFileSync(join(cwd, "plan.md"), "\ufeffUse an index.\r\n");
  const approve = ["plan", id, "--approve", "--edited", "plan.md", "--binding", plan.binding];
  const keyless = { env: { HOLDFAST_MODEL: "", ANTHROPIC_API_KEY: "", ANTHROPIC_BASE_URL: "" } };
  expect([(await cli(approve, keyless)).code, (await cli(approve)).code]).toEqual([0, 0]);
  expect(await terminal.finished).toMatchObject({ code: 0, screen: expect.stringMatching(/Heard:.*Use an index/s) });
  expect(stack.model.requests.at(-1).model).toBe("claude-planner");
  expect((await cli(["plan", id])).stderr).toContain("edited and approved by owner");
});
