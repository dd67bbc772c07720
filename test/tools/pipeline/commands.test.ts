import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { resolveConfig } from "../../../src/config/runner-config.js";
import { loadExecution } from "../../../src/store/executions.js";
import { openStore } from "../../../src/store/open.js";
import { afterThisTest, waitFor } from "../../support/index.js";
import { ALLOW_ALL, drive, sh } from "../../turn/driver.js";

test("the commands of one message run in order under an allow rule too", async () => {
  const calls = [sh("sleep 0.3; echo first >> log"), sh("echo second >> log")];
  const driver = await drive({ script: [{ calls }, "Done."], agent: ALLOW_ALL });
  await driver.run("Work");
  expect(driver.read("log")).toBe("first\nsecond\n");
});

test("a command's output counts as progress, so lost workers do not add up against it", async () => {
  const command =
    "touch began; until [ -e speak ]; do sleep 0.05; done; echo tick; until [ -e end ]; do sleep 0.05; done";
  const driver = await drive({ script: [{ calls: [sh(command)] }, "Done."], agent: ALLOW_ALL });
  const store = await openStore(resolveConfig({ home: driver.home }));
  afterThisTest(() => store.close());
  const { id } = await driver.submit("Work");
  const turn = driver.turn(id);
  await waitFor("the command", () => driver.read("began") !== undefined);
  await store.write(({ db }) => db.updateTable("executions").set({ stalledTurns: 7 }).execute());
  writeFileSync(join(driver.workspace, "speak"), "");
  await waitFor("the count to start again", async () => (await loadExecution(store, id)).stalledTurns === 0);
  writeFileSync(join(driver.workspace, "end"), "");
  expect((await turn).phase).toBe("COMPLETED");
});
