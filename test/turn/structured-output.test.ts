import { expect, test } from "vitest";
import { drive } from "./driver.js";

const request = {
  message: "Count",
  output_schema: { type: "object", properties: { count: { type: "integer" } }, required: ["count"] },
};
const submit = (result) => ({ calls: [{ name: "submit_result", args: { result } }] });

test("only a result that fits the schema becomes the output, and a forgetful model is reminded", async () => {
  const d = await drive({ script: [submit({ count: "three" }), "I am done.", submit({ count: 3 }), "Now I am."] });
  expect(await d.run(request)).toMatchObject({ phase: "COMPLETED", output: { count: 3 }, result: '{"count":3}' });
});

test("a model that never hands over a result fails the execution", async () => {
  const d = await drive({ script: () => "No." });
  expect(await d.run(request)).toMatchObject({ phase: "FAILED", error: { code: "invalid_output" }, result: null });
  expect(d.model.requests).toHaveLength(3);
});
