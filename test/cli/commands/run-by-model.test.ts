import { expect, test } from "vitest";
import { stopStack } from "../../../src/local/stack.js";
import { afterThisTest, runCli, tempDir } from "../../support/index.js";

test("a model that another harness claims chooses that harness", async () => {
  const env = { HOLDFAST_HOME: tempDir(), HOLDFAST_TEMPORAL_CLI: process.env.HOLDFAST_TEMPORAL_CLI };
  afterThisTest(() => stopStack(env));
  const { stdout } = await runCli(["run", "task", "--model", "cursor:composer-2", "--detach", "--json"], {
    cwd: tempDir(),
    env,
  });
  expect(JSON.parse(stdout).harness).toBe("cursor");
});
