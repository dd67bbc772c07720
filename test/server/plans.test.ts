import { expect, test } from "vitest";
import { loadInput } from "../../src/store/executions.js";
import { recordEnding } from "../../src/store/phases.js";
import { collect, outcomeOf, type Plane, withTemporal } from "./plane.js";

const { startPlane } = withTemporal();

const TEXT = "1. Add a cache.\n2. Test it.";

/** An execution that has completed in plan mode. */
async function planned({ owner, asWorker }: Plane, request = {}, client = owner) {
  const execution = await client.executions.create({ message: "Speed it up", mode: "plan", ...request });
  expect(execution.plan).toBeNull();
  await asWorker(execution, (locked) => recordEnding(locked, { phase: "COMPLETED", result: TEXT }));
  const read = async () => (await owner.executions.get(execution.id)).plan;
  const { binding } = await read();
  const decide = (decision, by = client) => by.executions.decidePlan(execution.id, { binding, ...decision });
  return { ...execution, binding, read, decide };
}

test("approving a plan starts the work on its text once, however often and at once it is sent", async () => {
  const plane = await startPlane();
  const { id, session_id, binding, read, decide } = await planned(plane, { questions: true });
  expect(await outcomeOf(decide({ action: "approve", binding: "0" }))).toBe("binding_mismatch");

  const started = await Promise.all([1, 2, 3].map(() => decide({ action: "approve" })));
  const next = await decide({ action: "approve", text: `${TEXT.replace("\n", "\r\n")}\n` });
  expect(started.map((execution) => execution.id)).toEqual([next.id, next.id, next.id]);
  expect([next.session_id, next.mode, await plane.count("executions")]).toEqual([session_id, "work", 2]);
  expect(await loadInput(plane.store, next.id)).toMatchObject({
    message: `Carry out this plan.\n\n${TEXT}`,
    definition: { questions: true },
  });
  expect(await read()).toMatchObject({ state: "approved", decided_by: "owner", next_execution_id: next.id });
  await expect(decide({ action: "send_back", comment: "No" })).rejects.toThrow("already approved by owner");
  expect(await collect(plane.owner.audit({ execution_id: id }))).toMatchObject([
    { action: "submit" },
    { action: "approve_plan", by: "owner", details: { binding, edited: false, next_execution_id: next.id } },
  ]);
});

test("of different decisions at once exactly one counts", async () => {
  const plane = await startPlane();
  const { decide } = await planned(plane);
  const decisions = [
    { action: "approve" },
    { action: "approve", text: "Mine" },
    { action: "send_back", comment: "No" },
  ];
  const outcomes = await Promise.all(decisions.map((decision) => outcomeOf(decide(decision))));
  expect([outcomes.sort(), await plane.count("executions")]).toEqual([["offer_closed", "offer_closed", "ok"], 2]);
});

test("an edit replaces the plan, a plan that is sent back stays in plan mode, and a message replaces it", async () => {
  const plane = await startPlane();
  const edited = await planned(plane);
  const work = await edited.decide({ action: "approve", text: "1. Only test.", comment: "Be quick" });
  const { message } = await loadInput(plane.store, work.id);
  expect(message).toMatch(/which I edited.*\n\n1\. Only test\.\n\nMy comment on it: Be quick$/);
  expect(await edited.read()).toMatchObject({ state: "approved", edited: true });

  const returned = await planned(plane);
  for (const wrong of [{}, { comment: " " }, { comment: "No", text: "Mine" }])
    expect(await outcomeOf(returned.decide({ action: "send_back", ...wrong }))).toBe("invalid_request");
  const again = await returned.decide({ action: "send_back", comment: "No cache" });
  expect([again.mode, again.title, (await returned.read()).state]).toEqual([
    "plan",
    expect.stringMatching(/^No cache/),
    "sent_back",
  ]);

  const replaced = await planned(plane);
  await plane.submit({ session_id: replaced.session_id });
  expect((await replaced.read()).state).toBe("replaced");
  await expect(replaced.decide({ action: "approve" })).rejects.toThrow("replaced by a later message");

  await plane.complete(work);
  expect(await outcomeOf(plane.owner.executions.decidePlan(work.id, { action: "approve", binding: "0" }))).toBe(
    "conflict",
  );
});

test("a plan is decided by whoever may continue its session, and lifts no stored agent's plan mode", async () => {
  const plane = await startPlane();
  const author = await plane.person("author", "submitter");
  const own = await planned(plane, {}, author);
  expect(await outcomeOf(own.decide({ action: "approve" }, await plane.person("other", "approver")))).toBe("forbidden");
  const stranger = await plane.person("stranger", "admin", "org_other");
  expect(await outcomeOf(own.decide({ action: "approve" }, stranger))).toBe("not_found");
  expect(await outcomeOf(own.decide({ action: "approve", environment: { PATH: "/tmp" } }))).toBe("forbidden");
  expect(await own.decide({ action: "approve" })).toMatchObject({ mode: "work", submitted_by: "author" });

  const planner = await plane.owner.agents.create({ name: "planner", mode: "plan" });
  const stored = await planned(plane, { agent: planner.id }, author);
  await expect(stored.decide({ action: "approve" })).rejects.toThrow("only plans");
  expect(await stored.decide({ action: "approve" }, plane.owner)).toMatchObject({ mode: "work" });
});
