import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { expect, test } from "vitest";
import { commandsDirectory } from "../../src/config/home.js";
import { readClaim } from "../../src/shell/claim.js";
import { tempDir, waitFor } from "../support/index.js";
import { drive, sh, statuses } from "./driver.js";

/** Approves a command that waits and a script behind it, and takes the worker away during the first. */
async function leftInMidBatch() {
  const outside = tempDir();
  const waiting = sh(`touch ${outside}/began; until [ -e ${outside}/go ]; do sleep 0.05; done; echo PUSHED`);
  const d = await drive({
    files: { "deploy.sh": "echo old > ran" },
    script: [{ calls: [waiting, sh("sh deploy.sh")] }, "Done."],
  });
  const held = await d.run("Work");
  for (const offer of held.pending_approvals) await d.decide(offer, "approve");
  const worker = new AbortController();
  const turn = d.turn(held.id, worker.signal).catch(() => {});
  await waitFor("the command to begin", () => readdirSync(outside).length > 0);
  worker.abort();
  await turn;

  const commandsDir = commandsDirectory(d.home, held.session_id);
  const [claim] = readdirSync(commandsDir).filter((name) => name.endsWith(".claim"));
  writeFileSync(join(outside, "go"), "");
  await waitFor("its exit to be on disk", () => readClaim(join(commandsDir, claim))?.exit);
  return { d, id: held.id, commandsDir };
}

test("a cancel keeps the result of a command that ended while no worker watched", async () => {
  const { d, id } = await leftInMidBatch();
  await d.executions.cancel(id);
  expect(await d.turn(id)).toMatchObject({
    phase: "CANCELLED",
    tool_calls: [{ status: "COMPLETED", exit_code: 0, output: "PUSHED\n[exit code 0]" }, { status: "CANCELLED" }],
  });
});

test("a script that is rewritten while its batch is broken off does not run on the old approval", async () => {
  const { d, id, commandsDir } = await leftInMidBatch();
  rmSync(commandsDir, { recursive: true });
  writeFileSync(join(d.workspace, "deploy.sh"), "echo new > ran");
  const asked = await d.answer(await d.turn(id), "skip");
  expect(statuses(asked)).toEqual(["UNKNOWN", "WAITING_APPROVAL"]);
  expect(asked.pending_approvals).toMatchObject([{ reason: "workspace_changed", changed_paths: ["deploy.sh"] }]);
  expect(d.read("ran")).toBeUndefined();
});

test("nor does one that is rewritten while the workers are away for long", async () => {
  const { d, id } = await leftInMidBatch();
  writeFileSync(join(d.workspace, "deploy.sh"), "echo new > ran");
  const store = new Sqlite(join(d.home, "holdfast.db"));
  store.exec("update executions set moved_at = '2029-12-31T00:00:00.000Z'").close();
  const asked = await d.turn(id);
  expect(statuses(asked)).toEqual(["COMPLETED", "WAITING_APPROVAL"]);
  expect(d.read("ran")).toBeUndefined();
});
