import { defineConfig } from "vitest/config";

/** The tests that need no server and no build. `npm test` runs them too. */
export default defineConfig({
  test: { include: ["test/**/*.unit.test.ts"], maxWorkers: "100%", testTimeout: 60_000 },
});
