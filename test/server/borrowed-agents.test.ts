import { expect, test } from "vitest";
import { outcomeOf, withTemporal } from "./plane.js";

const { startPlane } = withTemporal();

test("no id or prefix names someone's inline agent or its instance", async () => {
  const plane = await startPlane();
  await plane.submit({ agent: { policy: { default: "allow" } } });
  const { agentId, instanceId } = await plane.store.db.selectFrom("executions").selectAll().executeTakeFirstOrThrow();
  const submitter = await plane.person("submitter-1", "submitter");
  for (const agent of [agentId[4], agentId.slice(0, 5), agentId.toUpperCase(), instanceId.slice(0, 5), instanceId]) {
    const request = { message: "Work", agent };
    expect(await outcomeOf(submitter.executions.create(request))).toBe("not_found");
    expect(await outcomeOf(submitter.schedules.create({ name: "daily", cron: "@daily", request }))).toBe("not_found");
  }
  expect(await plane.count("executions")).toBe(1);

  const stored = await plane.owner.agents.create({ name: "shared" });
  for (const agent of ["shared", stored.id.slice(0, 10)])
    expect(await outcomeOf(submitter.executions.create({ message: "Work", agent }))).toBe("ok");
});

test("a submitter can leave their own plan mode, and not a stored agent's", async () => {
  const plane = await startPlane();
  await plane.owner.agents.create({ name: "planner", mode: "plan" });
  const { executions } = await plane.person("submitter-1", "submitter");
  const work = async (first, next = {}) => {
    const { session_id } = await executions.create({ message: "Plan", ...first });
    return outcomeOf(executions.create({ message: "Do it", session_id, mode: "work", ...next }));
  };
  expect([await work({ mode: "plan" }), await work({ agent: { mode: "plan" } })]).toEqual(["ok", "ok"]);
  expect([await work({ agent: "planner" }), await work({}, { agent: "planner" })]).toEqual(["forbidden", "forbidden"]);
});
