import { expect, test } from "vitest";
import { readApproval } from "../../src/control/approval-report.js";
import { decide } from "../../src/control/approvals.js";
import { commandExecution } from "../../src/control/executions.js";
import { OWNER } from "../store/open.js";
import { afterThisTest } from "../support/index.js";
import { call, reviewedDriver } from "./review/reviewed-driver.js";

test("an approval says what keeps its call from running, until the call has run", async () => {
  const { control, driver, work, close } = await reviewedDriver();
  afterThisTest(close);
  const [editor, second] = ["editor", "second"].map((name) => ({ ...OWNER, id: name, name }));
  const held = await work([call("execute", { command: "touch asked" })], { agent: { policy: { approvers: 2 } } });
  const [first] = held.pending_approvals;

  await decide(control, editor, first.id, { action: "approve", binding: first.binding, args: { command: "exit 3" } });
  expect(await readApproval(control, second, first.id)).toMatchObject({
    args: { command: "touch asked" },
    edited_args: { command: "exit 3" },
    decisions: [{ by: "editor", by_you: false, edited: true }],
    waiting_for: "The edit needs another approver.",
  });

  const [next] = (await driver.turn(held.id)).pending_approvals;
  expect(next).toMatchObject({ args: { command: "exit 3" }, approved_by: ["editor"] });
  await commandExecution(control, OWNER, held.id, "pause");
  await decide(control, second, next.id, { action: "approve", binding: next.binding });
  expect(await readApproval(control, second, next.id)).toMatchObject({
    call_status: "PENDING",
    waiting_for: "The run is paused.",
  });

  await commandExecution(control, OWNER, held.id, "resume");
  const { tool_calls } = await driver.turn(held.id);
  expect(tool_calls).toMatchObject([{ args: { command: "exit 3" }, original_args: { command: "touch asked" } }]);
  expect(await readApproval(control, second, next.id)).toMatchObject({ exit_code: 3, waiting_for: undefined });
  expect((await readApproval(control, second, first.id)).next_approval_id).toBe(next.id);
});
