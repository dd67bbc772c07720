// Measures the session page at 10,000 events: npx vitest run --config test/web/scripts/vitest.config.ts smoothness
import { setTimeout as sleep } from "node:timers/promises";
import type { Page } from "playwright-core";
import { test } from "vitest";
import { EVENTS_PER_STEP, stepWriterOf } from "../long-session.js";
import { setUpStage } from "../stage.js";

const STEPS = 10_000 / EVENTS_PER_STEP;
const STREAMED_STEPS = 200;
const STEP_EVERY_MS = 25;

const stage = setUpStage();

/** The times between frames while `work` goes on. */
async function framesDuring(page: Page, work: () => Promise<unknown>) {
  await page.evaluate(() => {
    const times = [];
    window.frameTimes = times;
    const note = (time) => window.frameTimes === times && times.push(time) && requestAnimationFrame(note);
    requestAnimationFrame(note);
  });
  await work();
  const times: number[] = await page.evaluate(() => window.frameTimes);
  const gaps = times
    .slice(1)
    .map((time, index) => time - times[index])
    .sort((a, b) => a - b);
  const at = (share: number): number => Math.round(gaps[Math.floor((gaps.length - 1) * share)]);
  return { frames: gaps.length, median_ms: at(0.5), p95_ms: at(0.95), longest_ms: at(1) };
}

test("the session page is measured", async () => {
  const execution = await stage.hold(["touch last"]);
  const writeSteps = await stepWriterOf(stage.stack, execution);
  await writeSteps(STEPS);
  const page = await stage.open({ at: "runs" });
  const lastLineIs = (step: number) =>
    page.waitForFunction(
      (line) => document.querySelector(".entry:last-child")?.textContent.includes(line),
      `ok 3 of part ${step}`,
    );

  const began = performance.now();
  await page.goto(`${stage.stack.url}/#/sessions/${execution.session_id}`);
  await lastLineIs(STEPS);
  const open_ms = Math.round(performance.now() - began);

  const streaming = await framesDuring(page, async () => {
    for (let step = 0; step < STREAMED_STEPS; step++) await Promise.all([writeSteps(1), sleep(STEP_EVERY_MS)]);
    await lastLineIs(STEPS + STREAMED_STEPS);
  });
  await page.mouse.move(300, 250);
  const scrolling = await framesDuring(page, async () => {
    for (let turn = 0; turn < 100; turn++) await page.mouse.wheel(0, -100);
  });
  const elements = await page.locator("*").count();
  console.log(JSON.stringify({ open_ms, elements, streaming, scrolling }));
});
