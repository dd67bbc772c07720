import { defineConfig } from "vitest/config";

// Benchmarks borrow the tests' stack, and run one at a time so that they do not disturb each other.
export default defineConfig({
  test: {
    include: ["bench/*.measure.ts"],
    globalSetup: ["test/support/global-setup.ts"],
    maxWorkers: 1,
    testTimeout: 3_600_000,
    // Clearing away a hundred thousand files takes a while.
    hookTimeout: 600_000,
    disableConsoleIntercept: true,
  },
});
