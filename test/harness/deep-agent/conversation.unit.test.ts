import { AIMessage, HumanMessage } from "@langchain/core/messages";
import fc from "fast-check";
import { expect, test } from "vitest";
import {
  appendMessages,
  listToolCalls,
  resultMessage,
  standInMark,
  summaryMark,
  toModelView,
} from "../../../src/harness/deep-agent/conversation.js";

function step(id, calls) {
  const tool_calls = Array.from({ length: calls }, (_, position) => ({ id: `c${position}`, name: "ls", args: {} }));
  const reply = new AIMessage({ id, content: "", tool_calls });
  return [reply, ...listToolCalls(reply).map((call) => resultMessage(call, { text: "ok", isError: false }))];
}

const idsOf = (messages) => messages.map(({ id }) => id);

test("results end up in the order of their calls, however they arrive and are batched", () => {
  const [reply, ...results] = step("aex/1", 12);
  const before = step("aex/0", 3);
  fc.assert(
    fc.property(fc.shuffledSubarray(results, { minLength: 12 }), fc.nat(13), (arrived, cut) => {
      const writes = [reply, ...arrived].map((message) => [message]);
      const stored = appendMessages(appendMessages(before, writes.slice(0, cut)), writes.slice(cut));
      expect(idsOf(stored)).toEqual(idsOf([...before, reply, ...results]));
    }),
    { seed: 7 },
  );
});

test("the model is shown the latest summary, what it did not cover, and each stand-in in its original's place", () => {
  const [first, second, third] = [step("aex/0", 1), step("aex/1", 1), step("aex/2", 1)];
  const view = toModelView([
    new HumanMessage({ id: "aex", content: "task" }),
    ...first,
    summaryMark(1, "old"),
    ...second,
    standInMark(second[1], "short"),
    summaryMark(4, "new"),
    ...third,
  ]);
  expect(view.map(({ type, text }) => [type, text])).toEqual([
    ["human", "new"],
    ["ai", ""],
    ["tool", "short"],
    ["ai", ""],
    ["tool", "ok"],
  ]);
});
