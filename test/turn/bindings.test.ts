import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { drive, sh, statuses } from "./driver.js";

const DEPLOY = {
  files: { "deploy.sh": "echo old >> log", ".gitignore": "cache\n" },
  script: [{ calls: [sh("sh deploy.sh")] }, { calls: [sh("sh deploy.sh #2")] }, "Done."],
};
const rewrite = (d, text = "echo new >> log") => writeFileSync(join(d.workspace, "deploy.sh"), text);
const driftEvents = async (d, id) => (await d.executions.events(id)).filter(({ type }) => type === "drift.accepted");

test("a command whose script was rewritten after it was shown is offered again, naming the file", async () => {
  const d = await drive(DEPLOY);
  const held = await d.run("Deploy");
  rewrite(d);
  const again = await d.answer(held, "approve");
  const [before, after] = [held.pending_approvals[0], again.pending_approvals[0]];
  expect(after).toMatchObject({ reason: "workspace_changed", changed_paths: ["deploy.sh"], call_id: before.call_id });
  expect(after.id).not.toBe(before.id);
  expect(d.read("log")).toBeUndefined();
  await expect(d.decide({ ...after, binding: before.binding }, "approve")).rejects.toMatchObject({
    code: "binding_mismatch",
  });

  await d.answer(again, "approve");
  expect(d.read("log")).toBe("new\n");
});

test("a change to an ignored file, or one that was undone, is no drift", async () => {
  const d = await drive(DEPLOY);
  const held = await d.run("Deploy");
  writeFileSync(join(d.workspace, "cache"), "x");
  rewrite(d);
  rewrite(d, "echo old >> log");
  await d.answer(held, "approve");
  expect(d.read("log")).toBe("old\n");
});

test("calls approved together run in the order offered and do not void each other", async () => {
  const d = await drive({ script: [{ calls: [sh("sleep 0.2; echo 1 >> log"), sh("echo 2 >> log")] }, "Done."] });
  expect(statuses(await d.answer(await d.run("Two"), "approve", "approve"))).toEqual(["COMPLETED", "COMPLETED"]);
  expect(d.read("log")).toBe("1\n2\n");
});

test("accepting drift lasts for the execution, and is on record each time it is used", async () => {
  const d = await drive(DEPLOY);
  const held = await d.run("Deploy");
  rewrite(d);
  const second = await d.answer(held, { action: "approve", accept_drift: true });
  rewrite(d, "echo newer >> log");
  expect((await d.answer(second, "approve")).phase).toBe("COMPLETED");
  expect(d.read("log")).toBe("new\nnewer\n");
  expect(await driftEvents(d, held.id)).toMatchObject(Array(2).fill({ changed_paths: ["deploy.sh"], by: "library" }));
});

test("policy can accept drift", async () => {
  const d = await drive({ ...DEPLOY, agent: { policy: { accept_drift: true } } });
  const held = await d.run("Deploy");
  rewrite(d);
  await d.answer(held, "approve");
  expect(await driftEvents(d, held.id)).toMatchObject([{ by: "policy" }]);
});

test("a pause between approval and start does not launder drift", async () => {
  const d = await drive(DEPLOY);
  const held = await d.run("Deploy");
  await d.executions.pause(held.id);
  expect((await d.answer(held, "approve")).phase).toBe("PAUSED");
  rewrite(d);
  await d.executions.resume(held.id);
  expect((await d.turn(held.id)).pending_approvals).toMatchObject([{ reason: "workspace_changed" }]);
  expect(d.read("log")).toBeUndefined();
});

test("a session whose workspace is gone fails with that cause", async () => {
  const d = await drive(DEPLOY);
  const held = await d.run("Deploy");
  rmSync(d.workspace, { recursive: true });
  expect(await d.answer(held, "approve")).toMatchObject({
    phase: "FAILED",
    error: { code: "workspace_missing" },
    tool_calls: [{ status: "CANCELLED" }],
  });
});

test("a session whose checkpoint is gone fails with that cause, and does not start over", async () => {
  const d = await drive(DEPLOY);
  const held = await d.run("Deploy");
  rmSync(join(d.home, "sessions", held.session_id, "engine"), { recursive: true });
  expect(await d.answer(held, "approve")).toMatchObject({ phase: "FAILED", error: { code: "checkpoint_missing" } });
  expect(d.model.requests).toHaveLength(1);
});
