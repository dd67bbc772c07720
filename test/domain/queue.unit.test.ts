import { setImmediate as tick } from "node:timers/promises";
import { expect, test } from "vitest";
import { createQueue } from "../../src/domain/queue.js";

test("work in one lane runs in order, past a failure, and waits for no other lane", async () => {
  const queue = createQueue();
  const log: string[] = [];
  let fail = (_: Error): void => {};
  const first = queue.add(() => new Promise((_, reject) => (fail = reject)), "a");
  void queue.add(async () => log.push("second"), "a");
  const idle = queue.idle().then(() => log.push("idle"));
  await queue.add(async () => log.push("other lane"), "b");
  await tick();
  fail(new Error("No."));
  await expect(first).rejects.toThrow("No.");
  await idle;
  expect(log).toEqual(["other lane", "second", "idle"]);
});
