import { expect, onTestFinished, test } from "vitest";
import { query, startPostgres } from "../../fleet/postgres.js";
import { ALLOW_ALL } from "../../turn/driver.js";
import { COMMAND, driveAcp, wants } from "./rig.js";
import { heard } from "./script.js";

test("a session whose host is lost just after a result was delivered goes on from the shared files", async () => {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.close());
  const databaseUrl = await postgres.createDatabase();
  let hasDied = false;
  const dyingOnce = (turn) => async (ids) => {
    await turn.markDelivered(ids);
    if (hasDied) return;
    hasDied = true;
    throw new Error("Killed.");
  };
  const d = await driveAcp("profiled", {
    config: { databaseUrl },
    agent: ALLOW_ALL,
    script: (request) => (heard(request).includes("out-42") ? "Done." : wants(COMMAND)(request)),
    wrap: (turn) => Object.create(turn, { markDelivered: { value: dyingOnce(turn) } }),
  });
  const { id } = await d.submit({ message: "The task", workspace: undefined });
  await expect(d.turn(id)).rejects.toThrow("stopped early");

  // As on another host: with no directory on record, the turn sets aside what is here and restores what was shared.
  await query(databaseUrl, "update sessions set workspace_dir = null");
  await d.restart();
  expect(await d.turn(id)).toMatchObject({ phase: "COMPLETED", tool_calls: [{ status: "COMPLETED" }] });
  expect(heard(d.model.requests.at(-1))).toMatch(/The task[\s\S]*out-42/);
});
