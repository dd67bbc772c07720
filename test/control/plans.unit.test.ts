import { expect, test } from "vitest";
import { createAgent } from "../../src/control/agents.js";
import { listExecutions, readExecution } from "../../src/control/executions.js";
import { decidePlan } from "../../src/control/plans.js";
import { createExecution } from "../../src/control/submit.js";
import { toCaller } from "../../src/control/tokens.js";
import { loadInput } from "../../src/store/executions.js";
import { writeExecution } from "../../src/store/locked-execution.js";
import { recordEnding } from "../../src/store/phases.js";
import { findPlanDecision } from "../../src/store/plans.js";
import { OWNER, openControl } from "../store/open.js";

const TEXT = "1. Add a cache.\n2. Test it.";
const SHELL = { PATH: "/home/tools", OPENAI_API_KEY: "sk-of-the-shell" };
const approve = { action: "approve" };

const person = (name: string, role, orgId = OWNER.orgId) => toCaller({ name, role, orgId });
const outcomeOf = (decided: Promise<unknown>) =>
  decided.then(
    () => "ok",
    ({ code }) => code,
  );
const countExecutions = async ({ store }) => (await store.db.selectFrom("executions").select("id").execute()).length;
const loadEnvironment = async ({ store }, { id }) =>
  store.vault.decrypt((await loadInput(store, id)).sealedEnvironment, id);
const complete = ({ store }, { id, session_id }) =>
  writeExecution(store, { executionId: id, sessionId: session_id }, (locked) =>
    recordEnding(locked, { phase: "COMPLETED", result: TEXT }),
  );

/** An execution that has completed in plan mode. */
async function planned(control, request = {}, author = OWNER) {
  const execution = await createExecution(control, author, { message: "Speed it up", mode: "plan", ...request });
  expect(execution.plan).toBeNull();
  await complete(control, execution);
  const read = async () => (await readExecution(control, OWNER, execution.id)).plan;
  const { binding } = await read();
  const decide = (decision, by = author) => decidePlan(control, by, execution.id, { binding, ...decision });
  return { ...execution, binding, read, decide };
}

test("approving a plan starts the work on its text once, however often and at once it is sent", async () => {
  const control = await openControl();
  const { id, session_id, binding, read, decide } = await planned(control, { questions: true });
  expect(await outcomeOf(decide({ ...approve, binding: "0" }))).toBe("binding_mismatch");

  const started = await Promise.all([1, 2, 3].map(() => decide(approve)));
  const next = await decide({ ...approve, text: `${TEXT.replace("\n", "\r\n")}\n` });
  expect(started.map((execution) => execution.id)).toEqual([next.id, next.id, next.id]);
  expect([next.session_id, next.mode, await countExecutions(control)]).toEqual([session_id, "work", 2]);
  expect(await loadInput(control.store, next.id)).toMatchObject({
    message: `Carry out this plan.\n\n${TEXT}`,
    definition: { questions: true },
  });
  expect(await read()).toMatchObject({ state: "approved", decided_by: "owner", next_execution_id: next.id });
  await expect(decide({ action: "send_back", comment: "No" })).rejects.toThrow("already approved by owner");
  expect(await findPlanDecision(control.store, id)).toMatchObject({
    action: "approve_plan",
    detail: { binding, edited: false, next_execution_id: next.id },
  });
});

test("of different decisions at once exactly one counts", async () => {
  const control = await openControl();
  const { decide } = await planned(control);
  const decisions = [approve, { ...approve, text: "Mine" }, { action: "send_back", comment: "No" }];
  const outcomes = await Promise.all(decisions.map((decision) => outcomeOf(decide(decision))));
  expect([outcomes.sort(), await countExecutions(control)]).toEqual([["offer_closed", "offer_closed", "ok"], 2]);
});

test("an edit replaces the plan, a plan that is sent back stays in plan mode, and a message replaces it", async () => {
  const control = await openControl();
  const edited = await planned(control);
  const work = await edited.decide({ ...approve, text: "1. Only test.", comment: "Be quick" });
  const { message } = await loadInput(control.store, work.id);
  expect(message).toMatch(/which I edited.*\n\n1\. Only test\.\n\nMy comment on it: Be quick$/);
  expect(await edited.read()).toMatchObject({ state: "approved", edited: true });

  const returned = await planned(control);
  for (const wrong of [{}, { comment: " " }, { comment: "No", text: "Mine" }])
    expect(await outcomeOf(returned.decide({ action: "send_back", ...wrong }))).toBe("invalid_request");
  const again = await returned.decide({ action: "send_back", comment: "No cache" });
  expect([again.mode, (await returned.read()).state]).toEqual(["plan", "sent_back"]);

  const replaced = await planned(control);
  await createExecution(control, OWNER, { message: "Fix it", session_id: replaced.session_id });
  expect((await replaced.read()).state).toBe("replaced");
  await expect(replaced.decide(approve)).rejects.toThrow("replaced by a later message");

  await complete(control, work);
  expect(await outcomeOf(decidePlan(control, OWNER, work.id, { action: "approve", binding: "0" }))).toBe("conflict");
});

test("the work is named and found by the task, also after its plan was sent back", async () => {
  const control = await openControl();
  const again = await (await planned(control)).decide({ action: "send_back", comment: "No cache" });
  await complete(control, again);
  const { binding } = (await readExecution(control, OWNER, again.id)).plan;
  const work = await decidePlan(control, OWNER, again.id, { action: "approve", binding });
  expect(work.title).toBe("Carry out: Speed it up");
  expect((await listExecutions(control, OWNER, { q: "speed it" })).items).toHaveLength(3);
});

test("a decision gives nobody more than a message of theirs could", async () => {
  const control = await openControl();
  const author = person("author", "submitter");
  const own = await planned(control, {}, author);
  expect(await outcomeOf(own.decide(approve, person("other", "approver")))).toBe("forbidden");
  expect(await outcomeOf(own.decide(approve, person("stranger", "admin", "org_other")))).toBe("not_found");
  for (const more of [{ environment: { PATH: "/tmp" } }, { preset: "sandbox" }])
    expect(await outcomeOf(own.decide({ ...approve, ...more }))).toBe("forbidden");
  expect(await own.decide(approve)).toMatchObject({ mode: "work", submitted_by: "author" });

  const planner = await createAgent(control, OWNER, { name: "planner", mode: "plan" });
  const stored = await planned(control, { agent: planner.id }, author);
  await expect(stored.decide(approve)).rejects.toThrow("only plans");
  expect(await stored.decide(approve, OWNER)).toMatchObject({ mode: "work" });
});

test("a decision may choose the preset of the work", async () => {
  const control = await openControl();
  const { decide } = await planned(control, { preset: "read-only" });
  const work = await decide({ ...approve, preset: "ask" });
  expect((await loadInput(control.store, work.id)).definition.policy).toEqual({});
  expect(await outcomeOf(decide({ ...approve, preset: "read-only" }))).toBe("offer_closed");
});

test.each([
  ["its author", OWNER, undefined, SHELL],
  ["its author in another shell", OWNER, { PATH: "/bin" }, { PATH: "/bin" }],
  ["its author with a lesser role", person("owner", "approver"), undefined, {}],
  ["another operator", person("other", "admin"), undefined, {}],
])("a plan's keys and PATH are kept for its author alone: it is approved by %s", async (_, by, environment, taken) => {
  const control = await openControl();
  const plan = await planned(control, { environment: SHELL });
  const work = await plan.decide({ ...approve, environment }, by);
  expect([await loadEnvironment(control, work), await loadEnvironment(control, plan)]).toEqual([taken, {}]);
});

test("a plan that a message replaces keeps no keys, whether the message came before it or after", async () => {
  const control = await openControl();
  const first = await planned(control, { environment: SHELL });
  const send = () =>
    createExecution(control, OWNER, { message: "More", session_id: first.session_id, environment: SHELL });
  const [second] = [await send(), await send()];
  expect([await loadEnvironment(control, first), await loadEnvironment(control, second)]).toEqual([{}, SHELL]);
  await complete(control, second);
  expect(await loadEnvironment(control, second)).toEqual({});
});
