import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    exclude: ["**/fixtures/**", "**/node_modules/**"],
    globalSetup: ["test/support/global-setup.ts"],
    // Most tests wait on child processes, so even two cores carry three files at once.
    maxWorkers: Math.min(8, Math.max(3, availableParallelism() - 1)),
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
});
