import { expect, test } from "vitest";
import { auditEntrySchema } from "../../src/api/access.js";
import { approvalSchema } from "../../src/api/approvals.js";
import { findCall, recordMove } from "../../src/store/calls.js";
import { waitFor } from "../support/index.js";
import { collect, outcomeOf, withTemporal } from "./plane.js";

const { startPlane } = withTemporal();

const answer = (client, offer, action = "approve", more = {}) =>
  client.approvals.decide(offer.id, { action, binding: offer.binding, ...more });

test("a decision must quote the binding, can be repeated, and cannot be changed", async () => {
  const { owner, submit, hold, count } = await startPlane();
  const execution = await submit();
  const offer = await hold(execution, "git push");
  const [listed] = (await owner.approvals.list()).items;
  expect(approvalSchema.parse(listed)).toMatchObject({ id: offer.id, message: "Execute command: git push" });
  expect(await outcomeOf(answer(owner, { ...offer, binding: "other" }))).toBe("binding_mismatch");
  expect(await answer(owner, offer)).toMatchObject({ state: "approved", approved_by: ["owner"] });
  expect(await outcomeOf(answer(owner, offer))).toBe("ok");
  expect(await outcomeOf(answer(owner, offer, "reject"))).toBe("offer_closed");
  expect([await count("decisions"), (await owner.approvals.list()).items]).toEqual([1, []]);
  expect(await owner.executions.get(execution.id)).toMatchObject({ phase: "IN_PROGRESS", turn_seq: 1 });
});

test("of two people who decide at once on two control planes, one wins", async () => {
  const plane = await startPlane();
  const other = await startPlane({ home: plane.home });
  const people = [await plane.person("approver-1", "approver"), await other.person("approver-2", "approver")];
  const offer = await plane.hold(await plane.submit(), "git push");
  const outcomes = await Promise.all([answer(people[0], offer), answer(people[1], offer, "reject")].map(outcomeOf));
  expect(outcomes.toSorted()).toEqual(["offer_closed", "ok"]);
  expect((await plane.owner.approvals.get(offer.id)).state).toBe(outcomes[0] === "ok" ? "approved" : "rejected");
});

test("two approvers must be two people, however many tokens one of them holds", async () => {
  const { person, submit, hold } = await startPlane();
  const offer = await hold(await submit(), "terraform apply", { approvers: 2, grantable: false });
  const first = await person("approver-1", "approver");
  expect(await outcomeOf(answer(first, offer, "approve_all"))).toBe("approve_all_refused");
  expect(await answer(first, offer)).toMatchObject({ state: "open", approvals_needed: 2 });
  const sameAgain = await person("Approver-1", "approver");
  expect(await answer(sameAgain, offer)).toMatchObject({ state: "open", approved_by: ["approver-1"] });
  expect(await answer(await person("approver-2", "approver"), offer)).toMatchObject({
    state: "approved",
    approved_by: ["approver-1", "approver-2"],
  });
});

test("a submitter who is barred from approving stays barred under a second token", async () => {
  const { owner, person, hold } = await startPlane();
  const submitter = await person("approver-1", "approver");
  const offer = await hold(await submitter.executions.create({ message: "Ship" }), "git push", { notSubmitter: true });
  expect(await outcomeOf(answer(submitter, offer))).toBe("forbidden");
  expect(await outcomeOf(answer(await person("approver-1", "admin"), offer))).toBe("forbidden");
  expect((await answer(owner, offer)).state).toBe("approved");
});

test("an approval that nobody decides in time expires as a rejection", async () => {
  const { owner, submit, hold, clock } = await startPlane();
  const execution = await submit();
  const offer = await hold(execution, "git push", { ttlSeconds: 3600 });
  clock.aheadMs = 3_601_000;
  expect(await outcomeOf(answer(owner, offer))).toBe("offer_closed");
  await waitFor("the sweep", async () => (await owner.approvals.get(offer.id)).state === "expired");
  expect(await owner.executions.get(execution.id)).toMatchObject({ turn_seq: 1, tool_calls: [{ status: "REJECTED" }] });
});

test("a message is never consent", async () => {
  const { owner, submit, hold } = await startPlane();
  const execution = await submit();
  const offer = await hold(execution, "git push");
  expect(await owner.executions.steer(execution.id, `Yes, I approve ${offer.id} ${offer.binding}`)).toMatchObject({
    phase: "WAITING_FOR_APPROVAL",
    pending_approvals: [{ id: offer.id, state: "open" }],
  });
});

test("always_allow stores a rule that can be listed and revoked", async () => {
  const { owner, submit, hold } = await startPlane();
  const offer = await hold(await submit(), "npm test", { suggestedRule: "npm test" });
  await answer(owner, offer, "approve", { always_allow: true });
  const { items } = await owner.rules.list();
  expect(items).toMatchObject([{ rule: "npm test", created_by: "owner" }]);
  await owner.rules.delete(items[0].id);
  expect((await owner.rules.list()).items).toEqual([]);
  expect((await collect(owner.audit())).at(-1)).toMatchObject({ action: "revoke_rule", details: { rule: "npm test" } });
});

test("the audit trail says who decided what, on which binding, when and with what outcome", async () => {
  const { owner, person, submit, hold, asWorker, clock } = await startPlane();
  const approver = await person("approver-1", "approver");
  clock.aheadMs += 10;
  const execution = await submit();
  const offer = await hold(execution, "rm -rf build");
  await answer(approver, offer, "approve", { args: { command: "rm -rf build/tmp" }, comment: "Only tmp.\nThanks" });
  await asWorker(execution, async (locked) => {
    const running = await recordMove(locked, await findCall(locked, offer.callId), "start");
    await recordMove(locked, running, "complete", { outcome: { text: "", exitCode: 7 } });
  });
  clock.aheadMs += 10;
  await owner.tokens.revoke(approver.tokenId);

  const trail = (await collect(owner.audit())).map((entry) => auditEntrySchema.parse(entry));
  expect(trail.map(({ by, action }) => `${by} ${action}`)).toEqual([
    "owner create_token",
    "owner submit",
    "approver-1 approve",
    "owner revoke_token",
  ]);
  expect(trail[2]).toMatchObject({
    approval_id: offer.id,
    binding: offer.binding,
    details: {
      args: { command: "rm -rf build" },
      edited_args: { command: "rm -rf build/tmp" },
      comment: "Only tmp.\nThanks",
    },
    outcome: { approval: "approved", call: "COMPLETED", exit_code: 7 },
  });
  expect(await collect(owner.audit({ execution_id: execution.id }))).toEqual(trail.slice(1, 3));
  expect(await collect(owner.audit({ since: trail[3].at }))).toEqual(trail.slice(3));
});

test("a long audit trail comes whole and in order, though its entries share one time", async () => {
  const { owner, submit, hold } = await startPlane();
  const execution = await submit();
  const offers = [];
  for (let index = 0; index < 120; index++) offers.push(await hold(execution, `echo ${index}`));
  await answer(owner, offers[0], "approve_all");
  const trail = await collect(owner.audit());
  expect(trail.map(({ approval_id }) => approval_id).toSorted()).toEqual([
    ...offers.map(({ id }) => id).toSorted(),
    undefined,
  ]);
  expect(trail.map(({ at }) => at)).toEqual(trail.map(({ at }) => at).toSorted());
});

test("a submitter can do nothing with a held call, not even their own", async () => {
  const { person, hold, count } = await startPlane();
  const ci = await person("ci", "submitter");
  const offer = await hold(await ci.executions.create({ message: "Ship" }), "git push");
  for (const action of ["approve", "approve_all", "skip", "reject", "answer"])
    expect(await outcomeOf(answer(ci, offer, action, { comment: "Yes" })), action).toBe("forbidden");
  expect(await count("decisions")).toBe(0);
});
