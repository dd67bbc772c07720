import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { resolveConfig } from "../../src/config/runner-config.js";
import { backUp } from "../../src/control/backup/back-up.js";
import { restore } from "../../src/control/backup/restore.js";
import { listAuditDetails } from "../../src/store/audit.js";
import { toRow } from "../../src/store/database/columns.js";
import { openStore } from "../../src/store/open.js";
import { read, release, sh, UNTIL_RELEASED } from "../e2e/support.js";
import { hasSandbox } from "../shell/rig.js";
import { startTestStack, tempDir, waitFor } from "../support/index.js";
import { ALLOW_ALL, drive, statuses } from "../turn/driver.js";

const WARNING = /restored from a backup of 20.*may already have been made/;
const append = (word: string) => ({ calls: [sh(`echo ${word} >> log`)] });

/** Takes a backup now, and returns what later puts it in place of the driver's home. */
async function checkpointOf(driver) {
  const [config, dir] = [resolveConfig({ home: driver.home }), tempDir()];
  await backUp(config, dir);
  return async ({ keeping = [] as string[] } = {}) => {
    const kept = tempDir();
    for (const name of keeping) cpSync(join(driver.home, name), join(kept, name), { recursive: true });
    rmSync(driver.home, { recursive: true });
    await restore(config, dir);
    cpSync(kept, driver.home, { recursive: true });
    await driver.restart();
  };
}

describe("a restore puts to a person whatever could have run since the backup", () => {
  test("a held call is offered anew as one that may have run, and its old binding starts nothing", async () => {
    const driver = await drive({ script: [append("a"), "Done."] });
    const held = await driver.run("Work");
    const rewind = await checkpointOf(driver);
    await driver.answer(held, "approve");
    await rewind();

    await expect(driver.decide(held.pending_approvals[0], "approve")).rejects.toMatchObject({ code: "offer_closed" });
    const again = await driver.turn(held.id);
    expect(again.pending_approvals).toMatchObject([
      { reason: "outcome_unknown", explanation: expect.stringMatching(WARNING), can_approve_all: false },
    ]);
    const ended = await driver.answer(again, "skip");
    expect([ended.phase, statuses(ended), driver.read("log")]).toEqual(["COMPLETED", ["UNKNOWN"], "a\n"]);
    expect(driver.lastResults().join()).toContain("may or may not have happened");
  });

  test("an approval and an approve_all from before the backup no longer count", async () => {
    const driver = await drive({ script: [append("a"), append("b"), "Done."] });
    const held = await driver.run("Work");
    await driver.decide(held.pending_approvals[0], "approve_all");
    const rewind = await checkpointOf(driver);
    expect((await driver.turn(held.id)).phase).toBe("COMPLETED");
    await rewind();

    const first = await driver.turn(held.id);
    expect(first.pending_approvals).toMatchObject([{ reason: "outcome_unknown" }]);
    const second = await driver.answer(first, "skip");
    expect(second.pending_approvals).toMatchObject([
      { args: { command: "echo b >> log" }, explanation: expect.stringMatching(WARNING) },
    ]);
    expect(driver.read("log")).toBe("a\nb\n");
  });

  test("a pending execution may read, but allow rules stay off until a person approves all, or it ends", async () => {
    const look = { calls: [{ name: "read_file", args: { file_path: "notes" } }] };
    const write = { calls: [{ name: "write_file", args: { file_path: "out", content: "x" } }] };
    const driver = await drive({
      script: [look, append("a"), append("b"), write, "Done.", append("c"), "Done."],
      agent: ALLOW_ALL,
      files: { notes: "hello" },
    });
    const { id, session_id } = await driver.submit("Work");
    await (await checkpointOf(driver))();

    const held = await driver.turn(id);
    expect([statuses(held), driver.read("log")]).toEqual([["COMPLETED", "WAITING_APPROVAL"], undefined]);
    expect(held.pending_approvals[0].explanation).toMatch(WARNING);
    const writing = await driver.answer(held, "approve_all");
    expect([writing.pending_approvals[0].tool, driver.read("log")]).toEqual(["write_file", "a\nb\n"]);
    await driver.answer(writing, "approve");
    expect((await driver.run({ message: "More", session_id })).phase).toBe("COMPLETED");
  });

  test("a host whose files outlived the store lets the session go on, and still runs nothing twice", async () => {
    const driver = await drive({ script: [append("a"), "Done.", "Nothing is left to do."] });
    const held = await driver.run("Work");
    const rewind = await checkpointOf(driver);
    await driver.answer(held, "approve");
    await rewind({ keeping: ["sessions"] });

    const ended = await driver.answer(await driver.turn(held.id), "approve");
    expect([ended.phase, driver.read("log")]).toEqual(["COMPLETED", "a\n"]);
  });
});

test.skipIf(!hasSandbox)("a restored run keeps its granted host, in a new network that is audited too", async () => {
  const server = createServer((_, response) => response.end("outside")).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const host = `127.0.0.1:${server.address().port}`;
  const calls = [{ name: "allow_host", args: { host } }, sh(`curl -s ${host}`), sh(`curl -s ${host}/again`)];
  const driver = await drive({
    agent: { sandbox: true },
    script: [...calls.map((call) => ({ calls: [call] })), "Done."],
  });
  const held = await driver.answer(await driver.answer(await driver.run("Call it"), "approve"), "approve");
  await (await checkpointOf(driver))();
  // It names processes, which may still serve the original.
  expect(existsSync(join(driver.home, "sessions", held.session_id, "network"))).toBe(false);

  await driver.answer(await driver.turn(held.id), "approve");
  expect(driver.lastResults()[0]).toContain("outside");
  const store = await openStore(resolveConfig({ home: driver.home }));
  onTestFinished(() => store.close());
  expect(await listAuditDetails(store, held.id, "connect")).toMatchObject([{ connections: 1 }, { connections: 1 }]);
});

test("a backup of a running stack, restored into an empty home beside an empty Temporal, resumes its runs", async () => {
  const script = ({ task, step }) =>
    step > 0 ? "Done." : { calls: [sh(task.includes("Hold") ? "echo held >> log" : UNTIL_RELEASED)] };
  const policy = 'deny: ["shutdown"]\n';
  const old = await startTestStack({ script, homeFiles: { "policy.yaml": policy } });
  const held = await old.submit("Hold", { workspace: undefined, environment: { PATH: process.env.PATH } });
  const [offer] = await old.waitForApprovals(held.id);
  writeFileSync(join(offer.cwd, "kept"), "from before");
  const running = await old.submit("Run", { agent: ALLOW_ALL });
  await waitFor("the command to start", () => read(old, "log"));
  const backup = join(old.root, "backup");
  expect(await old.cli(["backup", backup])).toMatchObject({ code: 0, stderr: expect.stringContaining("secret.key") });
  release(old);
  await old.waitForPhase(running.id, "COMPLETED");
  await old.killAll();
  rmSync(old.home, { recursive: true });

  const next = await startTestStack({ script, worker: false, env: { HOLDFAST_TOKEN: "hf_token-of-the-new-home" } });
  const { home } = next;
  await next.server.kill();
  rmSync(home, { recursive: true });
  const restored = await next.cli(["restore", backup, "--json"]);
  expect(JSON.parse(restored.stdout)).toMatchObject({ sessions: 2, dropped_secrets: { executions: [held.id] } });
  expect(readFileSync(join(home, "policy.yaml"), "utf8")).toBe(policy);
  await Promise.all([next.server.start(), next.worker.start()]);

  const [unknown] = await next.waitForApprovals(running.id);
  expect([unknown.reason, read(old, "log")]).toEqual(["outcome_unknown", "x\n"]);
  await next.decide(unknown, "skip");
  const [again] = await next.waitForApprovals(held.id);
  expect([again.reason, again.cwd.startsWith(home)]).toEqual(["outcome_unknown", true]);
  await next.decide(again);
  for (const { id } of [held, running]) await next.waitForPhase(id, "COMPLETED");
  expect(["log", "kept"].map((name) => readFileSync(join(again.cwd, name), "utf8"))).toEqual(["held\n", "from before"]);
  expect((await next.client.executions.changes(held.id)).items).toMatchObject([{ path: "log", kind: "added" }]);
  expect([read(old, "log"), next.model.refusals]).toEqual(["x\n", []]);
  expect(await next.cli(["mark-restored"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("stop it first"),
  });
});

test("a backup taken in the midst of a run holds a conversation that agrees with its journal", async () => {
  const steps = 20;
  const look = (step: number) => ({ name: "glob", args: { pattern: `${step}*` } });
  let isBackedUp = false;
  const driver = await drive({
    async script({ step }) {
      if (step === steps - 1) await waitFor("the backup", () => isBackedUp);
      return step < steps ? { calls: [look(step)] } : "Done.";
    },
  });
  const config = resolveConfig({ home: driver.home });
  const { id } = await driver.submit("Work");
  const turn = driver.turn(id);
  await waitFor("some steps", () => driver.model.requests.length > 3, { intervalMs: 1 });
  const dir = tempDir();
  await backUp(config, dir);
  isBackedUp = true;
  await turn;

  rmSync(driver.home, { recursive: true });
  await restore(config, dir);
  await driver.restart();
  expect((await driver.executions.get(id)).tool_calls.length).toBeLessThan(steps);
  let ended = await driver.turn(id);
  if (ended.pending_approvals.length > 0) ended = await driver.answer(ended, "approve");
  // A conversation that was ahead of the journal would leave a gap here.
  expect(ended.tool_calls.map(({ args }) => args)).toEqual(Array.from({ length: steps }, (_, step) => look(step).args));
});

describe("the secret key", () => {
  async function homeWithSecret() {
    const config = resolveConfig({ home: tempDir() });
    const store = await openStore(config);
    await store.write(async ({ db, now }) => {
      const common = { orgId: "org_local", name: "a", createdAt: now, updatedAt: now, deletedAt: null };
      await db
        .insertInto("agents")
        .values(toRow({ ...common, id: "agt_1", definition: {} }))
        .execute();
      const sealedSecrets = store.vault.encrypt({ TOKEN: "s3cret" }, "ain_1");
      await db
        .insertInto("instances")
        .values(toRow({ ...common, id: "ain_1", agentId: "agt_1", variables: {}, sealedSecrets }))
        .execute();
    });
    await store.close();
    return config;
  }
  async function secretsIn(config) {
    const store = await openStore(config);
    const { sealedSecrets } = await store.db.selectFrom("instances").selectAll().executeTakeFirstOrThrow();
    await store.close();
    return store.vault.decrypt(sealedSecrets, "ain_1");
  }
  const emptyHome = () => resolveConfig({ home: tempDir() });

  test("stays out of a backup, whose stored secrets then come back with it, or are dropped only by request", async () => {
    const [config, dir, withKey, without] = [await homeWithSecret(), tempDir(), emptyHome(), emptyHome()];
    await backUp(config, dir);
    expect([existsSync(join(dir, "secret.key")), statSync(dir).mode & 0o777]).toEqual([false, 0o700]);

    await expect(restore(withKey, dir)).rejects.toMatchObject({ code: "missing_secret" });
    expect(existsSync(join(withKey.home, "holdfast.db"))).toBe(false);
    writeFileSync(join(withKey.home, "secret.key"), readFileSync(join(config.home, "secret.key")));
    await restore(withKey, dir);
    expect(await secretsIn(withKey)).toEqual({ TOKEN: "s3cret" });

    expect((await restore(without, dir, { withoutSecrets: true })).dropped_secrets.instances).toEqual(["ain_1"]);
    expect(await secretsIn(without)).toEqual({});
  });

  test("goes along when asked to", async () => {
    const [dir, home] = [tempDir(), emptyHome()];
    await backUp(await homeWithSecret(), dir, { withKey: true });
    await restore(home, dir);
    expect(await secretsIn(home)).toEqual({ TOKEN: "s3cret" });
  });
});

test("nothing is overwritten, and no part of a backup passes for the whole", async () => {
  const [config, dir] = [resolveConfig({ home: tempDir({ "policy.yaml": "{}" }) }), tempDir()];
  const fresh = resolveConfig({ home: tempDir() });
  await expect(backUp(config, dir)).rejects.toThrow("There is no store");
  await (await openStore(config)).close();
  await expect(backUp(config, join(config.home, "copy"))).rejects.toThrow("is part of what is backed up");
  await expect(backUp(config, join(tempDir({ file: "" }), "file"))).rejects.toThrow("is in use");
  await expect(backUp({ ...config, databaseUrl: "postgres://db/holdfast" }, dir)).rejects.toThrow("pg_dump");
  await expect(restore(fresh, dir)).rejects.toThrow("is not a finished backup");
  const record = await backUp(config, dir);
  await expect(backUp(config, dir)).rejects.toThrow("is in use");
  await expect(restore(config, dir)).rejects.toMatchObject({ code: "conflict" });
  mkdirSync(join(fresh.home, "sessions"));
  await expect(restore(fresh, dir)).rejects.toMatchObject({ code: "conflict" });
  rmSync(join(dir, "home", "policy.yaml"));
  await expect(restore(fresh, dir)).rejects.toThrow("lacks part");
  writeFileSync(join(dir, "backup.json"), JSON.stringify({ ...record, format: 2 }));
  await expect(restore(fresh, dir)).rejects.toMatchObject({ code: "store_too_new" });
});

test("a workspace's unreadable files are left out and named, and the rest is copied", async () => {
  const driver = await drive({
    agent: ALLOW_ALL,
    script: [{ calls: [sh("mkdir dir; touch open closed dir/in; chmod 0 closed dir")] }, "Done."],
  });
  const { session_id, workspace } = await driver.run({ message: "Work", workspace: undefined });
  const [dir, nobody] = [tempDir(), process.getuid() === 0 ? 65534 : undefined];
  // Root can read anything.
  if (nobody) execFileSync("chown", ["-R", String(nobody), dirname(driver.home), dir]);
  if (nobody) process.seteuid(nobody);
  const record = await backUp(resolveConfig({ home: driver.home }), dir).finally(() => nobody && process.seteuid(0));
  expect(record.unreadable.sort()).toEqual(["closed", "dir"].map((name) => join(workspace.path, name)));
  expect(existsSync(join(dir, "workspaces", session_id, "open"))).toBe(true);
});
