import { readdirSync, readFileSync } from "node:fs";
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

const files = readdirSync("test", { recursive: true, encoding: "utf8" })
  .filter((path) => path.endsWith(".test.ts") && !path.includes("fixtures/") && !path.startsWith("limits/"))
  .map((path) => `test/${path}`);

/** Loading the engine takes longer than most files do, so files share a process, unless they change its globals. */
const isolated = files.filter((path) =>
  /\bvi\.|Runtime\.install|process\.(env\.\w+ =|seteuid)/.test(readFileSync(path, "utf8")),
);
/** A trial of a limit fails if it takes more heap than this, however far its input is above the limit. */
const capped = { include: ["test/limits/*.test.ts"], execArgv: ["--max-old-space-size=384"] };
const timeouts = { testTimeout: 120_000, hookTimeout: 120_000 };

export default defineConfig({
  test: {
    projects: [
      { test: { name: "shared", include: files, exclude: isolated, isolate: false, ...timeouts } },
      { test: { name: "isolated", include: isolated, ...timeouts } },
      { test: { name: "limits", ...capped, ...timeouts } },
    ],
    globalSetup: ["test/support/global-setup.ts"],
    // Most tests wait on child processes, so even two cores carry three files at once.
    maxWorkers: Math.min(8, Math.max(3, availableParallelism() - 1)),
    sequence: { sequencer: SlowFirst },
  },
});
