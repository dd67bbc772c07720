import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { claimPath, readClaim } from "../../../src/shell/claim.js";
import { loadExecution } from "../../../src/store/executions.js";
import { toRunAddress } from "../../../src/tools/shell/background.js";
import { afterThisTest, waitFor } from "../../support/index.js";
import { call, reviewedDriver } from "./reviewed-driver.js";

const GENERATE = "until [ -e ../go ]; do sleep 0.05; done; echo made > made.txt; rm old.txt; touch ../done; sleep 600";
const write = (file_path: string) => call("write_file", { file_path, content: "new\n" });

test.each(["goes on", "is cancelled"])(
  "what a background command writes while a person is awaited is in the review, when the run %s",
  async (how) => {
    // The driver's clock is a fake one, and the discard must come after its turns.
    const rig = await reviewedDriver({ "old.txt": "old\n" }, () => new Date("2031-01-01"));
    afterThisTest(rig.close);
    const background = call("execute", { command: GENERATE, background: true });
    const held = await rig.approve(
      await rig.work([write("first.txt"), background, call("execute", { command: "make" })]),
    );
    writeFileSync(rig.at("../go"), "");
    await waitFor("the writes", () => existsSync(rig.at("../done")));
    // Neither a discard nor another run is the command's doing.
    await rig.decide(held, "discard");
    await rig.work([write("other.txt")]);

    if (how === "goes on") await rig.driver.decide(held.pending_approvals[0], "skip");
    else await rig.driver.executions.cancel(held.id);
    await rig.driver.turn(held.id);

    expect((await rig.diff(held)).items).toMatchObject([
      { path: "first.txt", decision: "discard" },
      { path: "made.txt", kind: "added", unattributed: true },
      { path: "old.txt", kind: "deleted", unattributed: true },
    ]);
    await expect(rig.decide(held, "discard")).rejects.toMatchObject({ code: "discard_conflict" });
    await rig.decide(held, "discard", { paths: ["made.txt", "old.txt"], include_unattributed: true });
    expect([existsSync(rig.at("made.txt")), readFileSync(rig.at("old.txt"), "utf8")]).toEqual([false, "old\n"]);
  },
);

test("what is saved after the command has ended is not in the review", async () => {
  const rig = await reviewedDriver();
  afterThisTest(rig.close);
  const command = "until [ -e ../go ]; do sleep 0.05; done; echo made > made.txt";
  const held = await rig.approve(
    await rig.work([call("execute", { command, background: true }), call("execute", { command: "make" })]),
  );
  writeFileSync(rig.at("../go"), "");
  const { sessionId, background } = await loadExecution(rig.control.store, held.id);
  const claim = claimPath(toRunAddress({ home: rig.driver.home, sessionId }, background[0]));
  await waitFor("the exit", () => readClaim(claim).exit);
  await waitFor("a later time", () => {
    writeFileSync(rig.at("mine.txt"), "mine\n");
    return statSync(rig.at("mine.txt")).ctimeMs > statSync(claim).mtimeMs;
  });
  await rig.driver.decide(held.pending_approvals[0], "skip");
  await rig.driver.turn(held.id);
  expect((await rig.diff(held)).items).toMatchObject([{ path: "made.txt" }]);
});
