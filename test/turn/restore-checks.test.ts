import { execFileSync } from "node:child_process";
import { renameSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { resolveConfig } from "../../src/config/runner-config.js";
import { silentLogger } from "../../src/domain/logger.js";
import { openServices } from "../../src/worker/services.js";
import { read, temporalClient } from "../e2e/support.js";
import { execute, useFleets } from "../fleet/fleet.js";
import { query } from "../fleet/postgres.js";
import { startTestStack, tempDir } from "../support/index.js";
import { drive, statuses } from "./driver.js";

const { servers, startFleet } = useFleets();
const script = ({ step }) => (step === 0 ? execute("echo x >> ../log") : "Done.");
const UNKNOWN = [{ reason: "outcome_unknown", explanation: expect.stringContaining("was restored") }];

const shell = (command: string, home: string, copy: string) =>
  execFileSync("sh", ["-ec", command], { env: { PATH: process.env.PATH, home, copy } });
const ONLY_THE_DATABASE = 'rm -f "$home"/holdfast.db*; cp -a "$copy"/holdfast.db* "$home"';

/** Copies the home between an approval and its start, and lets the command run. */
async function copyThenRun() {
  const d = await drive({ script });
  const { id, pending_approvals } = await d.run("Work");
  await d.decide(pending_approvals[0], "approve");
  const copy = tempDir();
  shell('cp -a "$home/." "$copy"', d.home, copy);
  expect((await d.turn(id)).phase).toBe("COMPLETED");
  /** No process has the store open while files are put back. */
  const putBack = async (how: string) => {
    await d.executions.close();
    shell(how, d.home, copy);
    await d.restart();
  };
  return { d, id, putBack };
}

test.each([
  ["replaced by its copy", 'rm -rf "$home"; cp -a "$copy" "$home"'],
  ["overwritten in place", 'cp -a "$copy/." "$home"'],
  ["overwritten in place, and rid of later claims", 'rm -r "$home"/sessions; cp -a "$copy/." "$home"'],
  ["given its earlier database", ONLY_THE_DATABASE],
])("a home that is %s puts the approved call to a person", async (_what, how) => {
  const { d, id, putBack } = await copyThenRun();
  await putBack(how);
  const again = await d.turn(id);
  expect(again.pending_approvals).toMatchObject(UNKNOWN);
  const ended = await d.answer(again, "skip");
  expect([ended.phase, statuses(ended), d.read("../log")]).toEqual(["COMPLETED", ["UNKNOWN"], "x\n"]);
});

test("a claim gives away a database that has no witness, and the call does not run twice", async () => {
  const { d, id, putBack } = await copyThenRun();
  const forget = `require("better-sqlite3")(process.env.copy + "/holdfast.db").exec("delete from witnesses").close()`;
  await putBack(`"${process.execPath}" -e '${forget}'; ${ONLY_THE_DATABASE}`);
  const again = await d.turn(id);
  expect([again.pending_approvals, d.read("../log")]).toMatchObject([UNKNOWN, "x\n"]);
  expect([(await d.answer(again, "approve")).phase, d.read("../log")]).toEqual(["COMPLETED", "x\n"]);
});

test("a restart, a rename, new permissions and a copy that is never put back raise nothing", async () => {
  const d = await drive({ script });
  const { id, pending_approvals } = await d.run("Work");
  await d.decide(pending_approvals[0], "approve");
  await d.executions.close();
  const moved = `${d.home}-moved`;
  renameSync(d.home, moved);
  shell('cp -a "$home/." "$copy"; chmod -R go-rwx "$home"', moved, tempDir());
  await (await openServices(resolveConfig({ home: moved }), { environment: {}, log: silentLogger })).close();
  renameSync(moved, d.home);
  await d.restart();
  expect([(await d.turn(id)).phase, d.read("../log")]).toEqual(["COMPLETED", "x\n"]);
});

test("the workflow's history gives away a store when nothing in the home does", async () => {
  const stack = await startTestStack({ script, temporal: servers.temporal });
  const { id, session_id } = await stack.submit("Work");
  const [offer] = await stack.waitForApprovals(id);
  await stack.worker.stop();
  await stack.decide(offer);
  await stack.server.stop();
  const copy = tempDir();
  shell('cp -a "$home/." "$copy"', stack.home, copy);
  await Promise.all([stack.server.start(), stack.worker.start()]);
  await (await temporalClient(servers.temporal.address)).workflow.getHandle(`session-${session_id}`).result();
  await Promise.all([stack.server.kill(), stack.worker.kill()]);

  // A snapshot of the disk would bring the witness back as it was. Under another host id, none is on record.
  shell('rm -rf "$home" "$copy/host-id"; cp -a "$copy" "$home"', stack.home, copy);
  await Promise.all([stack.server.start(), stack.worker.start()]);
  expect([await stack.waitForApprovals(id), read(stack, "../log")]).toMatchObject([UNKNOWN, "x\n"]);
  expect(stack.worker.records()).toContainEqual(expect.objectContaining({ evidence: "history" }));
});

test.each([
  ["from a base backup", "witness"],
  ["to a point in time, with every host lost", "timeline"],
])("Postgres that is restored %s puts the approved call to a person", async (_what, evidence) => {
  const { postgres } = servers;
  const fleet = await startFleet({ script, env: { HOLDFAST_HOST_TIMEOUT_MS: "3000" } });
  const host = await fleet.addHost("first");
  const { id } = await fleet.start("Work");
  const [offer] = await fleet.waitForApprovals(id);
  await host.stop();
  await fleet.decide(offer);
  const recover = await postgres.takeBaseBackup();
  await host.start();
  await fleet.waitForPhase(id, "COMPLETED");
  await Promise.all([fleet.server.kill(), host.kill()]);

  await recover({ newTimeline: evidence === "timeline" });
  if (evidence === "timeline") rmSync(host.home, { recursive: true });
  await host.start();
  await fleet.server.start();
  expect(await fleet.waitForApprovals(id)).toMatchObject(UNKNOWN);
  expect(host.records()).toContainEqual(expect.objectContaining({ evidence }));
  const restores = "select 1 from audit where action = 'restore'";
  expect(await query(fleet.env.HOLDFAST_DATABASE_URL, restores)).toHaveLength(1);
});
