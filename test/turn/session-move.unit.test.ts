import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { submit } from "../../src/control/submit.js";
import { silentLogger } from "../../src/domain/logger.js";
import { toRow } from "../../src/store/database/columns.js";
import { clearLeftovers } from "../../src/turn/session-move.js";
import { OWNER, openControl } from "../store/open.js";
import { tempDir } from "../support/temp-dir.js";

test("a host deletes its stale copy of a workspace, unless a user has named that as their own directory", async () => {
  const control = await openControl();
  const { store, home } = control;
  const [stale, adopted] = [tempDir({ file: "x" }), tempDir({ file: "x" })];
  await submit(control, OWNER, { message: "Work here", workspace: { path: adopted } });
  for (const workspaceDir of [stale, adopted]) {
    const { session_id } = await submit(control, OWNER, { message: "Moved away" });
    const leftover = {
      id: session_id,
      hostId: "hst_1",
      sessionId: session_id,
      detail: { executionId: null, runs: [], workspaceDir },
    };
    await store.write(({ db }) => db.insertInto("leftovers").values(toRow(leftover)).execute());
  }
  await clearLeftovers({ store, config: { home }, hostId: "hst_1", log: silentLogger });
  expect([existsSync(stale), existsSync(adopted)]).toEqual([false, true]);
});
