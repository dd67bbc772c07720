import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

/** Short files that take long. A new clone has no timings, and would leave them to the end, with idle cores beside them. */
const SLOW =
  /\/test\/(.*\/(write-boundaries|drill|guarantees)|e2e\/crashes|fleet\/hosts|packaging\/install|fleet\/compose|examples\/.*)\.test\.ts$/;

class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification): number => (SLOW.test(moduleId) ? 0 : 1);
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    exclude: ["**/fixtures/**", "**/node_modules/**"],
    globalSetup: ["test/support/global-setup.ts"],
    // Most tests wait on child processes, so even two cores carry four files at once.
    maxWorkers: Math.min(8, Math.max(4, availableParallelism() - 1)),
    sequence: { sequencer: SlowFirst },
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
});
