// fixtures/format-1.tar.gz holds a home that version 0.1.0 wrote in /srv, and a backup that it took. One session waits
// on `cat a.txt >> log` and has an unread steering message; the other ran in plan mode. Never make it anew.
import { execFileSync } from "node:child_process";
import { readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import Sqlite from "better-sqlite3";
import pg from "pg";
import { expect, test } from "vitest";
import { resolveConfig } from "../../src/config/runner-config.js";
import { listApprovals } from "../../src/control/approvals.js";
import { restore } from "../../src/control/backup/restore.js";
import { listExecutions } from "../../src/control/executions.js";
import { readSession } from "../../src/control/sessions.js";
import { submit } from "../../src/control/submit.js";
import { initial } from "../../src/store/database/migrations/001-initial.js";
import { openObjectStore } from "../../src/workspace/object-store.js";
import { startPostgres } from "../fleet/postgres.js";
import { tempDir } from "../support/index.js";
import { drive } from "../turn/driver.js";
import { OWNER, openControl } from "./open.js";

function unpack() {
  const dir = tempDir();
  const archive = fileURLToPath(new URL("fixtures/format-1.tar.gz", import.meta.url));
  execFileSync("tar", ["-xzf", archive, "--no-same-owner", "-C", dir]);
  const db = new Sqlite(join(dir, "home/holdfast.db"));
  const [work, plan] = db.prepare("select id, session_id from executions order by created_at").all();
  return { dir, db, work, plan };
}

/** A driver whose home is what `fill` makes. */
async function driveWith(fill: (home: string) => unknown) {
  const d = await drive({ script: () => "Done." });
  await d.executions.close();
  rmSync(d.home, { recursive: true });
  await fill(d.home);
  await d.restart();
  const log = ({ session_id }) => readFileSync(join(d.home, "workspaces/sessions", session_id, "log"), "utf8");
  return Object.assign(d, { log });
}

test("a home of format 1 opens, and its waiting call is approved under its old binding and runs once", async () => {
  const { dir, db, work, plan } = unpack();
  const binding = db.prepare("select binding from offers").pluck().get();
  const d = await driveWith((home) => {
    // A workspace's path is in its session's row, and names its ledger.
    for (const { id, workspace_dir: old } of db.prepare("select id, workspace_dir from sessions").all()) {
      const moved = old.replace("/srv/home", home);
      db.prepare("update sessions set workspace_dir = ? where id = ?").run(moved, id);
      renameSync(openObjectStore(join(dir, "home"), old).dir, openObjectStore(join(dir, "home"), moved).dir);
    }
    db.close();
    renameSync(join(dir, "home"), home);
  });
  const held = await d.executions.get(work.id);
  expect(held.pending_approvals).toMatchObject([{ reason: "policy", binding }]);
  expect([(await d.answer(held, "approve")).phase, d.log(work)]).toEqual(["COMPLETED", "kept\n"]);
  expect(JSON.stringify(d.model.requests.at(-1).messages)).toMatch(/Work.*a\.txt.*Use tabs/);
  expect(d.model.requests.at(-1).system).toContain(`Working directory: ${join(d.home, "workspaces/sessions")}`);
  expect(await d.run({ session_id: plan.session_id, message: "More" })).toMatchObject({
    mode: "plan",
    result: "Done.",
  });
});

test("a backup of format 1 restores, and its waiting call is put to a person", async () => {
  const { dir, db, work } = unpack();
  db.close();
  const d = await driveWith((home) => restore(resolveConfig({ home }), join(dir, "backup")));
  const held = await d.turn(work.id);
  expect(held.pending_approvals).toMatchObject([{ reason: "outcome_unknown" }]);
  expect([(await d.answer(held, "approve")).phase, d.log(work)]).toEqual(["COMPLETED", "kept\n"]);
});

test("what format 1 stored is found by its task, its command and its person", async () => {
  const { dir, db, work } = unpack();
  db.close();
  const control = await openControl(`sqlite:${join(dir, "home/holdfast.db")}`);
  for (const q of ["WORK", "a.txt >> LOG"]) {
    expect((await listExecutions(control, OWNER, { q, person: "Owner" })).items).toMatchObject([{ id: work.id }]);
    expect((await listApprovals(control, OWNER, { q, reason: "policy" })).items).toHaveLength(1);
  }
});

test("a fork of format 1 names the run that it came from", async () => {
  const { dir, db, work, plan } = unpack();
  // The audit entry is all that made a session a fork.
  const detail = JSON.stringify({ session_id: plan.session_id });
  db.prepare("insert into audit values ('aud_1', 'org_local', ?, 'owner', 'fork', '', ?)").run(work.id, detail);
  db.close();
  const control = await openControl(`sqlite:${join(dir, "home/holdfast.db")}`);
  expect((await readSession(control, OWNER, plan.session_id)).fork.history).toMatchObject([{ id: work.id }]);
  expect((await readSession(control, OWNER, work.session_id)).fork).toBeNull();
});

test("the same rows are migrated in Postgres", async () => {
  const { db, work, plan } = unpack();
  const cloned = { kind: "managed", repo: "https://me:secret@example.com/shop.git", ref: "main" };
  db.prepare("update sessions set workspace = ? where id = ?").run(JSON.stringify(cloned), work.session_id);
  const url = await (await startPostgres()).createDatabase();
  const client = new pg.Client(url);
  await client.connect();
  await client.query(`${initial}; create table migrations (version integer primary key)`);
  for (const table of ["migrations", "agents", "instances", "sessions", "executions", "execution_inputs", "notes"]) {
    const rows = JSON.stringify(db.prepare(`select * from ${table}`).all());
    await client.query(`insert into ${table} select * from json_populate_recordset(null::${table}, $1)`, [rows]);
  }
  db.close();
  await client.end();

  const control = await openControl(url);
  expect(await control.store.db.selectFrom("notes").selectAll().execute()).toMatchObject([
    { text: "Use tabs", steering: true },
  ]);
  expect((await listExecutions(control, OWNER, { q: "WORK", branch: "main" })).items).toMatchObject([
    { id: work.id, repository: "https://example.com/shop.git", branch: "main" },
  ]);
  expect((await submit(control, OWNER, { message: "More", session_id: plan.session_id })).mode).toBe("plan");
});
