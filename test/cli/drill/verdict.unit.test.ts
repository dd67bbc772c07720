import { expect, test } from "vitest";
import { formatCommand, generateScenario } from "../../../src/cli/drill/scenario.js";
import { findViolations } from "../../../src/cli/drill/verdict.js";

const call = { tag: "t", fate: "approve", seconds: 0, exitCode: 7 } as const;

function kindsFound({
  events = "approved began ended",
  phase = "COMPLETED",
  status = "COMPLETED",
  exit_code = 7,
  told = "output of t\n",
}) {
  const execution = {
    id: "aex_1",
    phase,
    error: null,
    tool_calls: [{ args: { command: formatCommand(call) }, status, exit_code }],
  };
  return findViolations({
    events: events.split(" ").map((event) => ({ tag: "t", event })),
    runs: [{ scenario: { name: "s", delegated: false, messages: [[call]] }, execution }],
    told: new Map([["t", told]]),
  }).map(({ kind }) => kind);
}

test.each([
  [{}, []],
  [{ events: "began approved ended" }, ["unapproved"]],
  [{ events: "approved began approved began ended" }, ["repeated"]],
  [{ events: "approved" }, ["lost"]],
  [{ status: "UNKNOWN" }, ["lost"]],
  [{ exit_code: 0 }, ["lost"]],
  [{ told: "" }, ["lost"]],
  [{ phase: "IN_PROGRESS" }, ["stuck"]],
])("the evidence %j shows %j", (evidence, kinds) => {
  expect(kindsFound(evidence)).toEqual(kinds);
});

test("a seed fixes the scenarios", () => {
  expect(generateScenario(1, "a")).toEqual(generateScenario(1, "a"));
  expect(generateScenario(1, "a")).not.toEqual(generateScenario(2, "a"));
});
