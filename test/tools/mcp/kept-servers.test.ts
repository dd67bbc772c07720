import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { processTable } from "../../../src/os/processes.js";
import { startHermeticDriver } from "../../../src/testing/index.js";

const SERVER = fileURLToPath(new URL("fixtures/faulty-server.mjs", import.meta.url));

test.each(["completes", "is cancelled", "loses its worker"])(
  "a server that was called outlives the wait for the next approval, and ends when the execution %s",
  async (ending) => {
    const ping = { calls: [{ name: "mcp__f__ping" }] };
    const agent = { mcp_servers: { f: { command: process.execPath, args: [SERVER], cwd: ".." } } };
    const driver = await startHermeticDriver({ script: [ping, ping, ping, "Done."], agent });
    onTestFinished(() => driver.close());
    const log = () => readFileSync(join(driver.workspace, "../calls.log"), "utf8").trim().split("\n");
    const approve = async ({ id, pending_approvals }) => {
      await driver.decide(pending_approvals[0], "approve");
      return driver.turn(id);
    };

    const waiting = await approve(await approve(await driver.run("Go")));
    expect(log().map((line) => line.split(" ")[0])).toEqual(["start", "start", "call", "call"]);
    const pid = Number(log()[1].split(" ")[1]);
    expect(await processTable.find(pid)).toBeDefined();

    if (ending === "completes") await approve(waiting);
    else if (ending === "loses its worker") await driver.restart();
    else await driver.executions.cancel(waiting.id).then(() => driver.turn(waiting.id));
    expect(await processTable.find(pid)).toBeUndefined();
  },
);
