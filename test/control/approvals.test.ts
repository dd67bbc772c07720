import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { checkSandbox } from "../../src/shell/sandbox/sandbox.js";
import { machineHas } from "../support/machine.js";
import { drive, sh, statuses } from "../turn/driver.js";

const script = [{ calls: [sh("touch deployed")] }, "Done."];
const TWO = { policy: { ask: [{ rule: "touch deployed", approvers: 2 }] } };
const refusal = (code) => expect.objectContaining({ code });

test("the same decision again changes nothing, and any other is refused", async () => {
  const d = await drive({ script });
  const held = await d.run("Deploy");
  const [offer] = held.pending_approvals;
  await expect(d.decide({ ...offer, binding: "0" }, "approve")).rejects.toEqual(refusal("binding_mismatch"));
  const decided = await d.decide(offer, "skip");
  const { last_event_id } = await d.executions.get(held.id);

  expect(await d.decide(offer, "skip")).toEqual(decided);
  await expect(d.decide(offer, "approve")).rejects.toEqual(refusal("offer_closed"));
  await expect(d.decide(offer, "skip", "someone-else")).rejects.toEqual(refusal("offer_closed"));
  expect(await d.executions.get(held.id)).toMatchObject({ last_event_id, turn_seq: 1 });
});

test("an edit that is invalid or denied is refused, and the offer stays open", async () => {
  const d = await drive({ script, agent: { policy: { deny: ["rm"] } } });
  const held = await d.run("Deploy");
  const edit = (args, action = "approve") => d.decide(held.pending_approvals[0], { action, args });
  await expect(edit({ command: "env rm -r ." })).rejects.toEqual(refusal("denied_by_policy"));
  await expect(edit({ cmd: "ls" })).rejects.toEqual(refusal("invalid_arguments"));
  await expect(edit({ command: "ls" }, "approve_all")).rejects.toEqual(refusal("invalid_request"));
  expect(await d.executions.get(held.id)).toEqual(held);
});

test("an edit of another tool's call is checked against deny rules before it runs", async () => {
  const write = (file_path) => ({ file_path, content: "x" });
  const d = await drive({
    agent: { policy: { ask: ["write:a"], deny: ["write:b"] } },
    script: [{ calls: [{ name: "write_file", args: write("a") }] }, "Done."],
  });
  expect(statuses(await d.answer(await d.run("Write"), { action: "approve", args: write("b") }))).toEqual(["DENIED"]);
  expect([d.read("a"), d.read("b")]).toEqual([undefined, undefined]);
});

test("a two-person rule needs two different people, and approve_all is not one of them", async () => {
  const d = await drive({ script, agent: TWO });
  const held = await d.run("Deploy");
  const [offer] = held.pending_approvals;
  await expect(d.decide(offer, "approve_all")).rejects.toEqual(refusal("approve_all_refused"));
  expect(await d.decide(offer, "approve", "one")).toMatchObject({ state: "open", approved_by: ["one"] });
  await expect(d.decide(offer, { action: "approve", comment: "Again" }, "ONE")).rejects.toEqual(refusal("conflict"));
  expect((await d.turn(held.id)).phase).toBe("WAITING_FOR_APPROVAL");
  await d.decide(offer, "approve", "two");
  expect([(await d.turn(held.id)).phase, d.read("deployed")]).toEqual(["COMPLETED", ""]);
});

test("an edit voids the other approver's vote", async () => {
  const d = await drive({ script, agent: TWO });
  const held = await d.run("Deploy");
  await d.decide(held.pending_approvals[0], "approve", "one");
  await d.decide(held.pending_approvals[0], { action: "approve", args: { command: "touch other" } }, "two");
  const [again] = (await d.turn(held.id)).pending_approvals;
  expect(again).toMatchObject({ message: "Execute command: touch other", approvals_needed: 2, approved_by: ["two"] });
  expect(d.read("other")).toBeUndefined();
  await d.decide(again, "approve", "one");
  await d.turn(held.id);
  expect([d.read("other"), d.read("deployed")]).toEqual(["", undefined]);
});

test("one person cannot edit a harmless call into one that needs two", async () => {
  const d = await drive({ script: [{ calls: [sh("ls")] }], agent: TWO });
  const again = await d.answer(await d.run("List"), { action: "approve", args: { command: "touch deployed" } });
  expect(again.pending_approvals).toMatchObject([{ approvals_needed: 2 }]);
  expect(d.read("deployed")).toBeUndefined();
});

test("always allow lets the same command run unasked in later sessions of that directory only", async () => {
  const d = await drive({ script: [{ calls: [sh("git --version")] }, "Done."] });
  await d.answer(await d.run("First"), { action: "approve", always_allow: true });
  expect((await d.run("Second")).phase).toBe("COMPLETED");
  expect((await d.run({ message: "Elsewhere", workspace: undefined })).phase).toBe("WAITING_FOR_APPROVAL");
});

async function offeredAgain(agent, call, args) {
  const d = await drive({ script: [{ calls: [call] }, "Done."], agent });
  const held = await d.run("Work");
  writeFileSync(join(d.workspace, "drift"), "");
  return (await d.answer(held, { action: "approve", args })).pending_approvals;
}

test("an edited call that is offered again is not described as the original was", async () => {
  const write = (file_path) => ({ file_path, content: "" });
  expect(
    await offeredAgain({ policy: { ask: ["write:a"] } }, { name: "write_file", args: write("a") }, write("b")),
  ).toMatchObject([
    { reason: "workspace_changed", args: write("b"), message: "Call write_file with edited arguments" },
  ]);
});

test.runIf(machineHas((await checkSandbox()).available))(
  "an edited command that is offered again says that it leaves the sandbox",
  async () => {
    expect(
      await offeredAgain({ sandbox: true }, sh("touch a"), { command: "touch b", leave_sandbox: true }),
    ).toMatchObject([{ reason: "workspace_changed", message: "Execute command outside the sandbox: touch b" }]);
  },
);
