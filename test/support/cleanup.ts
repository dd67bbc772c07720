import { onTestFailed, onTestFinished, TestRunner } from "vitest";

/** Runs `cleanup` when the current test ends, last registered first. Outside a test, the caller must run it. */
export function afterThisTest(cleanup: () => unknown): void {
  if (TestRunner.getCurrentTest()) onTestFinished(async () => void (await cleanup()));
}

export function ifThisTestFails(report: () => void): void {
  if (TestRunner.getCurrentTest()) onTestFailed(report);
}
