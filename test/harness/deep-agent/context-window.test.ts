import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { eventsOf, execute, lastRequestOf, read, start, textsOf } from "./rig.js";

const OVERFLOW = { error: { status: 400, message: "prompt is too long: 900000 tokens > 200000 maximum" } };
const files = Object.fromEntries([0, 1, 2, 3, 4, 5].map((n) => [`f${n}`, `fact-${n} ${"lorem ipsum\n".repeat(200)}`]));
const asksForSummary = ({ tools }) => tools.length === 0;
const sizeOf = (request) => textsOf(request).join("").length;
const pathIn = (text) => /\/\.holdfast\/\S+\.(md|txt)/.exec(text)[0];

test("a full conversation is summarised once, outside the workspace, and stays so after a restart", async () => {
  const replies = [
    { calls: [read("f0")] },
    { calls: [read("f1")], usage: { inputTokens: 990_000 } },
    ({ task }) => ({ calls: [read(pathIn(task)), execute("true")] }),
    () => "done",
  ];
  const driver = await start({
    files,
    script: (request) => {
      const reply = asksForSummary(request) ? "THE NOTES" : replies.shift();
      return typeof reply === "function" ? reply(request) : reply;
    },
  });
  const held = await driver.run("the task");
  await driver.decide(held.pending_approvals[0], "approve");
  await driver.restart();
  const ended = await driver.turn(held.id);

  expect(ended).toMatchObject({ result: "done", usage: { steps: 5 } });
  expect(driver.model.requests.filter(asksForSummary)).toMatchObject([
    { task: expect.stringMatching(/the task.*fact-0/s) },
  ]);
  const { task, messages, results } = lastRequestOf(driver);
  expect(task).toContain("THE NOTES");
  expect(messages.map(({ role }) => role)).toEqual(["user", "assistant", "tool", "assistant", "tool", "tool"]);
  expect(results[0].text).toContain("fact-0");
  expect(readdirSync(driver.workspace)).toEqual(Object.keys(files));
  expect((await eventsOf(driver, ended, "text.delta")).map(({ text }) => text)).toEqual(["done"]);
});

test("a model with a smaller window than we know of gets summaries whenever it refuses", async () => {
  let next = 0;
  const driver = await start({
    files,
    script: (request) => {
      if (sizeOf(request) > 9000) return OVERFLOW;
      if (asksForSummary(request)) return "notes";
      return next < 6 ? { calls: [read(`f${next++}`)] } : "done";
    },
  });
  expect((await driver.run("go")).result).toBe("done");
  expect(driver.model.requests.filter(asksForSummary).length).toBeGreaterThan(1);
  expect(lastRequestOf(driver).results[0].text).toContain("fact-5");
});

const LONG_MESSAGE = `start\n${"filler line\n".repeat(130_000)}the needle\n${"filler line\n".repeat(130_000)}end`;

test("a 3 MB message reaches a model that can take it whole, at every step", async () => {
  const driver = await start({ files, script: [{ calls: [read("f0")] }, "done"] });
  expect((await driver.run(LONG_MESSAGE)).result).toBe("done");
  expect(driver.model.requests.map(({ task }) => task === LONG_MESSAGE)).toEqual([true, true]);
});

test("a 3 MB message that the model cannot take is shortened for good, and the rest can be searched", async () => {
  const driver = await start({
    script: (request) => {
      if (sizeOf(request) > 300_000) return OVERFLOW;
      const search = () => ({ calls: [{ name: "grep", args: { pattern: "needle", path: pathIn(request.task) } }] });
      return request.step === 0 ? search() : request.results[0].text;
    },
  });
  expect((await driver.run(LONG_MESSAGE)).result).toContain("the needle");
  expect(lastRequestOf(driver).task).toMatch(/^start\n.*\nend\n/s);
  expect(driver.model.requests.filter(({ step }) => step === 1)).toHaveLength(1);
});

test("where nothing can be left out, the overflow is the failure", async () => {
  const driver = await start({ script: () => OVERFLOW });
  expect((await driver.run("go")).error.code).toBe("context_overflow");
  expect(driver.model.requests).toHaveLength(1);
});

test("an image that the model refuses is left out, and does not spoil the session", async () => {
  const hasMedia = ({ messages }) => messages.some(({ media }) => media?.length > 0);
  const driver = await start({ script: (request) => (hasMedia(request) ? { error: { status: 400 } } : "no eyes") });
  const attachments = [{ name: "a.png", media_type: "image/png", base64: "cG5n" }];
  const { session_id, result } = await driver.run({ message: "look", attachments });
  await driver.run({ message: "never mind", session_id });
  expect([result, driver.model.requests.map(hasMedia)]).toEqual(["no eyes", [true, false, false]]);
});
