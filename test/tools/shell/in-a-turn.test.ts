import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startHermeticDriver } from "../../../src/testing/hermetic-driver.js";
import { hasSandbox, until, waitFor } from "../../shell/rig.js";

test.for([false, true])(
  "the model gets the outcome of a command that spans a restart, and can page its output (sandbox: %s)",
  async (sandbox, { skip }) => {
    skip(sandbox && !hasSandbox);
    const command = `echo x >> log; ${waitFor("go")}; seq 20000; exit 7`;
    const seen = [];
    const driver = await startHermeticDriver({
      agent: { sandbox },
      script({ step, results }) {
        if (step === 0) return { calls: [{ name: "execute", args: { command } }] };
        seen.push(results[0].text);
        if (step === 2) return { text: "done" };
        return { calls: [{ name: "read_output", args: JSON.parse(/read_output with (\{.*\})/.exec(seen[0])[1]) }] };
      },
    });
    onTestFinished(() => driver.close());
    const { id, pending_approvals } = await driver.run("count");
    await driver.decide(pending_approvals[0], "approve");

    const shutdown = new AbortController();
    const interrupted = driver.turn(id, shutdown.signal);
    await until(() => existsSync(join(driver.workspace, "log")));
    shutdown.abort();
    await expect(interrupted).rejects.toThrow();
    await driver.restart();
    writeFileSync(join(driver.workspace, "go"), "");

    expect(await driver.turn(id)).toMatchObject({ phase: "COMPLETED" });
    expect(seen[0]).toMatch(/\n20000\n\[exit code 7\]$/);
    expect(seen[1]).toContain("\n5000\n");
    expect(readFileSync(join(driver.workspace, "log"), "utf8")).toBe("x\n");
  },
);
