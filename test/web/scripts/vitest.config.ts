import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/web/scripts/{screenshots,smoothness}.ts"],
    globalSetup: ["test/support/global-setup.ts"],
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
});
