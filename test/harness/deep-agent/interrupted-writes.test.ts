import { expect, onTestFinished, test, vi } from "vitest";
import { FencedSaver } from "../../../src/harness/deep-agent/checkpoints/fenced-saver.js";
import { createDeepAgentAdapter } from "../../../src/harness/deep-agent/index.js";
import { ALLOW_ALL, execute, lastRequestOf, logOf, start, task, textsOf } from "./rig.js";

/** The deep agent, started again whenever it dies. Each life may write to its file as often as the next budget says. */
function dyingAfter(budgets) {
  let left = 0;
  for (const method of ["put", "putWrites"]) {
    const write = FencedSaver.prototype[method];
    const spy = vi.spyOn(FencedSaver.prototype, method).mockImplementation(function (...args) {
      return left-- > 0 ? write.apply(this, args) : Promise.reject(new Error("died"));
    });
    onTestFinished(() => spy.mockRestore());
  }
  const adapter = createDeepAgentAdapter();
  const counts = { deaths: 0 };
  async function runTurn(turn) {
    for (; counts.deaths < 200; counts.deaths++) {
      left = budgets[counts.deaths % budgets.length];
      const outcome = await adapter.runTurn(turn);
      if (!outcome.error?.message.includes("died")) return outcome;
    }
    throw new Error("The engine makes no progress.");
  }
  return { counts, harness: () => ({ harness: "deep-agent", adapter: { ...adapter, runTurn } }) };
}

test.each([[[1, 1, 1, 1, 1, 3]], [[0, 3]], [[2, 1, 4]]])(
  "an engine that dies after %j writes runs exactly the calls of the replies that it kept",
  async (budgets) => {
    const { counts, harness } = dyingAfter(budgets);
    // A model that is asked again says something else, as a real one may.
    const say = (word, attempt) => execute(`echo ${word}-${attempt} | tee -a log`);
    const driver = await start({
      harness,
      agent: ALLOW_ALL,
      script: ({ task: asked, step, attempt, results }) => {
        if (asked === "sub") return step === 0 ? { calls: [say("inner", attempt)] } : results[0].text;
        return [{ calls: [say("first", attempt), task("sub")] }, { calls: [say("last", attempt)] }, "done"][step];
      },
    });
    const { id } = await driver.submit("go");
    await driver.executions.steer(id, "use tabs");
    expect((await driver.turn(id)).result).toBe("done");

    const conversation = textsOf(lastRequestOf(driver)).join("\n");
    expect(conversation.match(/^go$|use tabs/gm)).toEqual(["go", "use tabs"]);
    expect(logOf(driver).sort()).toEqual(conversation.match(/\w+-\d+/g).sort());
    expect(logOf(driver)).toHaveLength(3);
    expect(counts.deaths).toBeGreaterThan(8);
  },
);
