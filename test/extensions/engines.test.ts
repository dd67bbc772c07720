import { expect, test } from "vitest";
import { driveAcp, driveCursor } from "../harness/external/rig.js";
import { toolOf } from "../harness/external/script.js";
import { call, extension, FREELY, outputsOf, statusesOf } from "./fixtures.js";

const engines = { acp: (options) => driveAcp("profiled", options), cursor: driveCursor };

test.each(["acp", "cursor"])("on %s, a tool can be called in the execution that activated it", async (engine) => {
  const tests = { "a.test.js": "export const passes = () => {};" };
  const { define, test: tryOut, activate } = extension('export const say = () => "hello";', {}, tests);
  const steps = [define, tryOut, activate, call("say"), call("invoke_tool", { name: "say" })];
  function script(request) {
    const last = request.messages.at(-1);
    if (last.role === "tool" && /End your turn now/.test(last.text)) return "Waiting.";
    const step = steps.shift();
    return step ? { calls: [{ ...step, name: toolOf(request, step.name) }] } : "Done.";
  }
  const driver = await engines[engine]({ script, agent: { extensions: true, ...FREELY } });

  const testing = await driver.run("The task");
  const activating = await driver.answer(testing, "approve");
  const done = await driver.answer(activating, "approve");
  expect([testing, activating].map(({ pending_approvals }) => pending_approvals[0].exhibits.at(-1).text)).toEqual(
    Array(2).fill(tests["a.test.js"]),
  );
  expect([statusesOf(done), outputsOf(done).slice(3)]).toEqual([Array(5).fill("COMPLETED"), ["hello", "hello"]]);
});
