import { beforeAll, describe, expect, test } from "vitest";
import { machineHas } from "../../support/machine.js";
import { startProcess } from "../../support/process.js";
import { canIsolate, installRealAgents, LOOPBACK_ONLY } from "./real-agents.js";

const PATIENCE_MS = 600_000;

describe.runIf(machineHas(canIsolate()))("with only loopback to reach", () => {
  let agents: object;
  beforeAll(async () => {
    agents = await installRealAgents();
  }, PATIENCE_MS);

  test("the real opencode and Claude Code pass their scenarios", { timeout: PATIENCE_MS }, async () => {
    const vitest = ["node_modules/vitest/vitest.mjs", "run", "--config", "test/harness/acp/fixtures/vitest.config.mjs"];
    const [bwrap, ...isolation] = LOOPBACK_ONLY;
    const { code, stdout, stderr } = await startProcess(bwrap, [...isolation, process.execPath, ...vitest], {
      env: { REAL_AGENTS: JSON.stringify(agents), NO_COLOR: "1" },
    }).finished;
    expect(code, stdout + stderr).toBe(0);
    expect(stdout).toMatch(/Tests +4 passed/);
  });
});
