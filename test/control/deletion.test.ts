import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { sql } from "kysely";
import { expect, test } from "vitest";
import { History } from "../../src/cli/conversation/history.js";
import { resolveConfig } from "../../src/config/runner-config.js";
import { createHomeClearer } from "../../src/control/deletion/clear-home.js";
import { applyRetention, deleteSession } from "../../src/control/deletion/delete-session.js";
import { readDiff } from "../../src/control/review/read.js";
import { silentLogger } from "../../src/domain/logger.js";
import { hostTempDirectory } from "../../src/shell/temp-directory.js";
import { openStore } from "../../src/store/open.js";
import { computeBlobId, openObjectStore } from "../../src/workspace/object-store.js";
import { OWNER } from "../store/open.js";
import { afterThisTest, tempDir } from "../support/index.js";
import { ALLOW_ALL, drive, sh } from "../turn/driver.js";

/** Each task is a command, which the agent runs. */
async function rig() {
  const script = ({ messages }) => {
    const last = messages.at(-1);
    return last.role === "user" ? { calls: [sh(last.text)] } : "Done.";
  };
  const driver = await drive({ script, agent: ALLOW_ALL, files: { mine: "the user's own\n" } });
  const config = resolveConfig({ home: driver.home });
  const clock = { now: new Date("2030-01-01T12:00Z") };
  const store = await openStore({ ...config, clock: () => clock.now });
  afterThisTest(() => store.close());
  /** Not through the driver, which would look for the execution when it closes. */
  async function run(message: string, request = {}) {
    const fresh = "session_id" in request ? {} : { agent: ALLOW_ALL, workspace: { path: driver.workspace } };
    return driver.turn((await driver.executions.create({ message, ...fresh, ...request })).id);
  }
  const newClearer = () => createHomeClearer({ ...config, store, log: silentLogger });
  const isStored = (content: string) =>
    openObjectStore(driver.home, driver.workspace)
      .git(["cat-file", "-e", computeBlobId(Buffer.from(content))])
      .then(
        () => true,
        () => false,
      );
  return { driver, config, store, clock, run, newClearer, isStored };
}

async function tablesMentioning({ db }, text: string) {
  const { rows } = await sql<{ name: string }>`select name from sqlite_schema where type = 'table'`.execute(db);
  const found: string[] = [];
  for (const { name } of rows) {
    if (JSON.stringify((await sql`select * from ${sql.table(name)}`.execute(db)).rows).includes(text)) found.push(name);
  }
  return found.sort();
}

test("a deleted session leaves its id in two records, and no file; a link out of its workspace is not followed", async () => {
  const { driver, store, run, newClearer } = await rig();
  const agent = { ...ALLOW_ALL, instructions: "confidential" };
  const { session_id: id, workspace } = await run("echo confidential | tee a $TMPDIR/a; seq 30000", {
    workspace: undefined,
    agent,
  });
  symlinkSync(driver.workspace, join(workspace.path, "link"));
  mkdirSync(join(workspace.path, "locked/in"), { recursive: true });
  chmodSync(join(workspace.path, "locked"), 0o500);
  const pathsOfSession = () =>
    execFileSync("find", [driver.home, "-name", id], { encoding: "utf8" }).trim().split("\n").filter(Boolean);
  expect(pathsOfSession()).toHaveLength(4);
  const history = new History(driver.home, driver.workspace);
  history.add(id, "confidential");
  history.add("ses_0123", "of another session");
  expect(existsSync(hostTempDirectory(driver.home, id))).toBe(true);

  await deleteSession({ store }, OWNER, id.slice(0, 10));
  // The process that deleted the rows may have died here.
  await newClearer()();
  expect([pathsOfSession(), readdirSync(join(driver.home, "ledgers"))]).toEqual([[], []]);
  expect(existsSync(hostTempDirectory(driver.home, id))).toBe(false);
  expect(history.read()).toEqual(["of another session"]);
  expect(await tablesMentioning(store, id)).toEqual(["audit", "deleted_sessions"]);
  expect(await tablesMentioning(store, "confidential")).toEqual([]);
  expect(driver.read("mine")).toBe("the user's own\n");
});

test("sessions that share a user's directory free their own snapshots, and the last one frees the ledger", async () => {
  const { driver, config, store, run, newClearer, isStored } = await rig();
  const first = await run("echo first > file");
  writeFileSync(join(driver.workspace, "file"), "between\n");
  const second = await run("echo second > file");
  const clear = newClearer();
  expect(await isStored("first\n")).toBe(true);

  await deleteSession({ store }, OWNER, first.session_id);
  await clear();
  expect(await Promise.all(["first\n", "between\n", "second\n"].map(isStored))).toEqual([false, true, true]);
  const again = await run("echo first > file", { session_id: second.session_id });
  const diffs = await Promise.all(
    [second, again].map(({ id }) => readDiff({ store, home: config.home }, OWNER, id, {})),
  );
  expect(JSON.stringify(diffs)).toMatch(/-between.*\+second.*-second.*\+first/);

  await deleteSession({ store }, OWNER, second.session_id);
  await clear();
  expect(readdirSync(join(driver.home, "ledgers"))).toEqual([]);
  expect([driver.read("mine"), driver.read("file")]).toEqual(["the user's own\n", "first\n"]);
});

test("a ledger in which another session is at work is left alone until that turn is over", async () => {
  const { driver, store, run, newClearer, isStored } = await rig();
  const gone = await run("echo first > file");
  writeFileSync(join(driver.workspace, "file"), "between\n");
  const busy = await run("true", { agent: {} });
  const setTurnOpen = (turnOpen: boolean) =>
    store.write(({ db }) => db.updateTable("executions").set({ turnOpen }).where("id", "=", busy.id).execute());
  const clear = newClearer();

  await deleteSession({ store }, OWNER, gone.session_id);
  await setTurnOpen(true);
  await clear();
  expect(await isStored("first\n")).toBe(true);
  await setTurnOpen(false);
  await clear();
  expect(await isStored("first\n")).toBe(false);
  expect((await driver.answer(busy, "approve")).phase).toBe("COMPLETED");
});

test("retention takes sessions that have been idle for long enough, and nothing takes an open one", async () => {
  const { driver, store, clock, run } = await rig();
  const [idle, held] = [await run("true"), await run("true", { agent: {} })];
  await expect(deleteSession({ store }, OWNER, held.session_id)).rejects.toMatchObject({ code: "conflict" });
  await expect(deleteSession({ store }, { ...OWNER, orgId: "org_other" }, idle.session_id)).rejects.toMatchObject({
    code: "not_found",
  });

  clock.now = new Date("2030-01-30T12:00Z");
  expect(await applyRetention({ store }, 30)).toEqual([]);
  clock.now = new Date("2030-01-31T12:00Z");
  expect(await applyRetention({ store }, 30)).toEqual([idle.session_id]);
  expect((await driver.answer(held, "approve")).phase).toBe("COMPLETED");
});

test("a managed workspace that a user has named as their own directory stays", async () => {
  const workspaceRootDir = tempDir();
  const driver = await drive({ script: [{ calls: [sh("echo x >> file")] }, "Done."], config: { workspaceRootDir } });
  const run = async (request) =>
    driver.turn((await driver.executions.create({ message: "Work", agent: ALLOW_ALL, ...request })).id);
  const managed = await run({});
  await run({ workspace: { path: managed.workspace.path } });
  const config = resolveConfig({ home: driver.home, workspaceRootDir });
  const store = await openStore(config);
  afterThisTest(() => store.close());

  await deleteSession({ store }, OWNER, managed.session_id);
  await createHomeClearer({ ...config, store, log: silentLogger })();
  expect(existsSync(join(driver.home, "sessions", managed.session_id))).toBe(false);
  expect(readFileSync(join(managed.workspace.path, "file"), "utf8")).toBe("x\nx\n");
});
