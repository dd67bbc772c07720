import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createAgent } from "../../src/control/agents.js";
import { commandExecution } from "../../src/control/executions.js";
import { createExecution, submit } from "../../src/control/submit.js";
import { sweep } from "../../src/control/sweep.js";
import { loadInput } from "../../src/store/executions.js";
import { OWNER, openControl } from "../store/open.js";

const countRows = async ({ store }, table: string) => (await store.db.selectFrom(table).selectAll().execute()).length;

test.each([
  [{ model: "acme:x" }, "unknown_provider"],
  [{ session_id: "ses_0" }, "not_found"],
  [{ agent: "nobody" }, "not_found"],
  [{ workspace: { path: "/no/such/directory" } }, "invalid_workspace"],
  [{ agent: { policy: { allow: ["git 'status"] } } }, "invalid_policy"],
  [{ agent: { secrets: { TOKEN: {} } } }, "missing_secret"],
  [{ output_schema: { type: "integr" } }, "invalid_request"],
])("the request %j is refused as %s, and nothing is created", async (request, code) => {
  const control = await openControl();
  await expect(submit(control, OWNER, { message: "Work", ...request })).rejects.toMatchObject({ code });
  for (const table of ["agents", "instances", "sessions", "executions", "outbox"])
    expect(await countRows(control, table)).toBe(0);
});

test("an idempotency key gives one execution, also to requests that race", async () => {
  const control = await openControl();
  const send = (message: string) => submit(control, OWNER, { message }, { idempotencyKey: "k" });
  const [first, second] = await Promise.all([send("Work"), send("Work")]);
  expect([second.id, (await send("Work")).id, await countRows(control, "sessions")]).toEqual([first.id, first.id, 1]);
  await expect(send("Other")).rejects.toMatchObject({ code: "idempotency_conflict" });
});

test("a session keeps its agent, model and mode, and cannot change its harness or workspace", async () => {
  const control = await openControl();
  const { session_id } = await submit(control, OWNER, {
    message: "Plan",
    agent: { instructions: "Be brief." },
    model: "openai:m",
    mode: "plan",
  });
  const next = await submit(control, OWNER, { message: "Do it", session_id });
  expect((await loadInput(control.store, next.id)).definition).toEqual({
    instructions: "Be brief.",
    model: "openai:m",
    mode: "plan",
  });
  for (const change of [{ agent: { harness: "cursor" } }, { workspace: { repo: "elsewhere" } }]) {
    await expect(submit(control, OWNER, { message: "Move", session_id, ...change })).rejects.toMatchObject({
      code: "conflict",
    });
  }
});

test.each([
  [{ agent: { instructions: "Other" } }, "plan", "openai:m"],
  [{ agent: { mode: "work", model: "openai:own" } }, "work", "openai:own"],
  [{ mode: "work" }, "work", "openai:m"],
  [{ model: "openai:n" }, "plan", "openai:n"],
])("after a follow-up with %j, the session stays in %s mode on %s", async (change, mode, model) => {
  const control = await openControl();
  const { session_id } = await submit(control, OWNER, { message: "Plan", model: "openai:m", mode: "plan" });
  for (const request of [change, {}])
    expect(await submit(control, OWNER, { message: "Go on", session_id, ...request })).toMatchObject({ mode, model });
});

test("an execution pins the operator's policy as it was", async () => {
  const control = await openControl();
  writeFileSync(join(control.home, "policy.yaml"), "deny: [rm]\n");
  const { id } = await submit(control, OWNER, { message: "Work" });
  writeFileSync(join(control.home, "policy.yaml"), "deny: [\n");
  expect((await loadInput(control.store, id)).operatorPolicy).toEqual({ deny: ["rm"] });
  await expect(submit(control, OWNER, { message: "Work" })).rejects.toThrow(/policy\.yaml/);
});

test("the caller's key is stored encrypted, and erased when the execution ends", async () => {
  const control = await openControl();
  const { id } = await submit(control, OWNER, {
    message: "Work",
    environment: { OPENAI_API_KEY: "sk-callers", LD_PRELOAD: "x" },
  });
  const input = await loadInput(control.store, id);
  expect(JSON.stringify(input)).not.toContain("sk-callers");
  expect(control.store.vault.decrypt(input.sealedEnvironment, id)).toEqual({ OPENAI_API_KEY: "sk-callers" });
  await commandExecution(control, OWNER, id, "cancel");
  expect((await loadInput(control.store, id)).sealedEnvironment).toBeNull();
});

test("the sweep wakes an execution that stands still, ever more rarely, and leaves a paused one alone", async () => {
  const control = await openControl();
  await submit(control, OWNER, { message: "Stuck" });
  await commandExecution(control, OWNER, (await submit(control, OWNER, { message: "Paused" })).id, "pause");
  const before = await countRows(control, "outbox");
  const wakings = [];
  for (let seconds = 10; seconds <= 700; seconds += 10) {
    control.advance(10_000);
    await sweep(control);
    if ((await countRows(control, "outbox")) > before + wakings.length) wakings.push(seconds);
  }
  expect(wakings).toEqual([20, 40, 80, 160, 320, 640]);
});

test("an agent that names only an ACP agent runs on that harness", async () => {
  const execution = await submit(await openControl(), OWNER, {
    message: "Work",
    agent: { acp: { agent: "opencode" } },
  });
  expect(execution.harness).toBe("acp");
});

test("a preset given in a session keeps the agent's rules, and lasts", async () => {
  const control = await openControl();
  const { session_id } = await submit(control, OWNER, { message: "Work", agent: { policy: { deny: ["git push"] } } });
  await submit(control, OWNER, { message: "More", session_id, preset: "read-only" });
  const { id } = await submit(control, OWNER, { message: "Still more", session_id });
  expect((await loadInput(control.store, id)).definition.policy).toEqual({ preset: "read-only", deny: ["git push"] });
});

test("a preset is refused for a stored agent, and from a submitter", async () => {
  const control = await openControl();
  const request = { message: "Work", preset: "read-only" };
  const { id } = await createAgent(control, OWNER, { name: "stored" });
  await expect(submit(control, OWNER, { ...request, agent: id })).rejects.toThrow("keeps its own policy");
  await expect(createExecution(control, { ...OWNER, role: "submitter" }, request)).rejects.toThrow("Only an admin");
});
