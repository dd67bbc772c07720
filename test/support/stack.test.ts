import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { processesIn, startTestStack, waitFor } from "./index.js";

test("a test stack survives a restart of every service, and closing it ends even a running command", async () => {
  const command = "echo begun > mark; exec sleep 600";
  const stack = await startTestStack({ script: [{ calls: [{ name: "execute", args: { command } }] }, "Done."] });
  const [approval] = await stack.waitForApprovals((await stack.submit("Sleep.")).id);
  await stack.restartAll();
  await stack.decide(approval);
  await waitFor("the command", () => readFileSync(join(stack.workspace, "mark"), "utf8") === "begun\n");
  if (process.platform === "linux") {
    const commands = () => processesIn(stack.root).map((it) => it.command);
    await waitFor("sleep to take the shell's place", () => commands().includes("sleep 600"));
    expect(commands()).toContain(`holdfast-supervisor ${stack.home}`);
  }

  await stack.close();
  expect(processesIn(stack.root)).toEqual([]);
  expect(existsSync(stack.root)).toBe(false);
});
