import { join } from "node:path";
import { build } from "esbuild";
import { expect, test, vi } from "vitest";
import { watchForIdleness } from "../../src/worker/idle.js";
import { afterThisTest, startProcess, tempDir } from "../support/index.js";

test("each idle spell is told of once, and never while an activity runs", async () => {
  vi.useFakeTimers();
  afterThisTest(() => vi.useRealTimers());
  const watch = watchForIdleness();
  const { work } = watch.watched({ work: () => new Promise((resolve) => setTimeout(resolve, 100_000)) });
  const told = vi.fn();
  const timesToldAfter = async (seconds: number) => {
    await vi.advanceTimersByTimeAsync(seconds * 1000);
    return told.mock.calls.length;
  };
  watch.whenIdle(30, told);

  expect([await timesToldAfter(29), await timesToldAfter(2), await timesToldAfter(300)]).toEqual([0, 1, 1]);
  void work();
  expect([await timesToldAfter(129), await timesToldAfter(2), await timesToldAfter(300)]).toEqual([1, 2, 2]);
});

test("releasing memory shrinks the heap of every thread, and opens no debugger's port", async () => {
  const outfile = join(tempDir(), "release-memory.mjs");
  const entry = join(import.meta.dirname, "fixtures/release-memory.ts");
  await build({ entryPoints: [entry], outfile, bundle: true, platform: "node", format: "esm" });
  const { code, stdout, stderr } = await startProcess(process.execPath, [outfile]).finished;

  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  const { before, after, debuggerUrl } = JSON.parse(stdout);
  expect(after.main).toBeLessThan(before.main / 3);
  expect(after.thread).toBeLessThan(before.thread / 3);
  expect(debuggerUrl).toBeUndefined();
});
