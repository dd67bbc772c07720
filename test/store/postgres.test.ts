import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { afterAll, beforeAll, expect, test } from "vitest";
import { readEvents, readExecution } from "../../src/control/executions.js";
import { decidePlan } from "../../src/control/plans.js";
import { submit } from "../../src/control/submit.js";
import { writeExecution } from "../../src/store/locked-execution.js";
import { openStore } from "../../src/store/open.js";
import { recordEnding } from "../../src/store/phases.js";
import { markRestored } from "../../src/store/restore.js";
import { query, startPostgres, type TestPostgres } from "../fleet/postgres.js";
import { postgresProgram } from "../fleet/programs.js";
import { afterThisTest, tempDir } from "../support/index.js";
import { drive, sh } from "../turn/driver.js";
import { OWNER, openControl } from "./open.js";

let postgres: TestPostgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.close());

async function withExecution() {
  const control = await openControl(await postgres.createDatabase());
  const { id, session_id } = await submit(control, OWNER, { message: "Work" });
  const notice = (store, text: string, meanwhile = async () => {}) =>
    writeExecution(store, { executionId: id, sessionId: session_id }, async (locked) => {
      locked.emit({ type: "notice", text });
      await meanwhile();
    });
  const notices = async () => (await readEvents(control, id, 1)).map(({ text }) => text);
  return { ...control, notice, notices };
}

/** Passes all on, but keeps from the client the answer to each commit that `shouldLose` picks. */
async function losingAnswers(databaseUrl: string, shouldLose: (transaction: string) => boolean) {
  const proxy = createServer((client) => {
    const server = connect(postgres.port, "127.0.0.1");
    let [transaction, losing] = ["", false];
    client.on("data", (bytes) => {
      transaction += bytes;
      if (bytes.includes("commit\0")) [losing, transaction] = [shouldLose(transaction), ""];
      server.write(bytes);
    });
    server.on("data", (bytes) => (losing ? client.destroy() : client.write(bytes)));
    for (const socket of [client, server])
      socket.on("error", () => {}).on("close", () => [client.destroy(), server.destroy()]);
  }).listen(0, "127.0.0.1");
  afterThisTest(() => proxy.close());
  await once(proxy, "listening");
  return databaseUrl.replace(`:${postgres.port}/`, `:${proxy.address().port}/`);
}

test("a restart fails only the transaction that it cuts, and what was committed before it stays", async () => {
  const { store, notice, notices } = await withExecution();
  await notice(store, "before");
  await expect(notice(store, "cut", postgres.restart)).rejects.toMatchObject({ code: "store_busy" });
  await notice(store, "after");
  expect(await notices()).toEqual(["before", "after"]);
});

test("a client that freezes inside a transaction loses it, and the others go on", async () => {
  const { store, options, notice, notices } = await withExecution();
  const other = await openStore(options);
  afterThisTest(() => other.close());
  await expect(notice(store, "frozen", () => notice(other, "other"))).rejects.toMatchObject({ code: "store_busy" });
  expect(await notices()).toEqual(["other"]);
});

test("an approved command runs once, however often the answer to a commit is lost", async () => {
  // More than the turns in a row that may be cut off for other reasons, and then the start of the command.
  const losses = [...Array(9).fill('"saved_workspaces"'), "running", "completed", '"checkpoints"'];
  let approved = false;
  const databaseUrl = await losingAnswers(
    await postgres.createDatabase(),
    (transaction) => approved && losses.length > 0 && transaction.includes(losses[0]) && losses.shift(),
  );
  const d = await drive({ config: { databaseUrl }, script: [{ calls: [sh("echo ran >> log")] }, "Done."] });
  const held = await d.run("Work");
  await d.decide(held.pending_approvals[0], "approve");
  approved = true;
  let ended: unknown;
  for (let turns = 0; !ended && turns < 20; turns++) ended = await d.turn(held.id).catch(() => undefined);
  expect(ended).toMatchObject({ phase: "COMPLETED", tool_calls: [{ status: "COMPLETED" }] });
  expect([d.read("log"), losses]).toEqual(["ran\n", []]);
});

test("every text column sorts as bytes do", async () => {
  const { options } = await withExecution();
  const collations = `select distinct collation_name from information_schema.columns
    where table_schema = 'public' and data_type = 'text'`;
  expect(await query(options.databaseUrl, collations)).toEqual([{ collation_name: "C" }]);
});

test.each([
  ["no such database", (url: string) => `${url}_missing`],
  ["no such role", (url: string) => url.replace("holdfast@", "stranger:hunter2@")],
  ["not an address", () => "postgres://stranger:hunter2@127.0.0.1:port/"],
])("%s is refused at once, without the password", async (_, change) => {
  const databaseUrl = change(await postgres.createDatabase());
  const error = await openStore({ home: tempDir(), databaseUrl }).catch((error) => error);
  expect(error).toMatchObject({ code: "invalid_config", message: expect.stringContaining("HOLDFAST_DATABASE_URL") });
  expect(error.message).not.toContain("hunter2");
});

test("a database that was loaded from a dump is refused until it is marked, each time, and a vacuum is no restore", async () => {
  const { options } = await withExecution();
  const open = (databaseUrl: string, more = {}) => openStore({ ...options, databaseUrl, ...more });
  let url = options.databaseUrl;
  for (const _time of ["first", "second"]) {
    await query(url, "vacuum (full, freeze) fingerprints");
    await (await open(url)).close();
    const input = execFileSync(postgresProgram("pg_dump"), ["--format=custom", url]);
    url = await postgres.createDatabase();
    execFileSync(postgresProgram("pg_restore"), ["--single-transaction", `--dbname=${url}`], { input });
    await expect(open(url)).rejects.toMatchObject({ code: "store_restored" });
    const store = await open(url, { toMarkRestored: true });
    await store.write((tx) => markRestored(tx, null)).finally(() => store.close());
  }
});

test("of decisions on a plan that arrive on several connections at once, one starts an execution", async () => {
  const control = await openControl(await postgres.createDatabase());
  const { id, session_id } = await submit(control, OWNER, { message: "Work", mode: "plan" });
  await writeExecution(control.store, { executionId: id, sessionId: session_id }, (locked) =>
    recordEnding(locked, { phase: "COMPLETED", result: "A plan" }),
  );
  const { binding } = (await readExecution(control, OWNER, id)).plan;
  const decisions = ["a", "b", "c", "d"].map((comment) =>
    decidePlan(control, OWNER, id, { action: "approve", binding, comment }).then(
      ({ mode }) => mode,
      ({ code }) => code,
    ),
  );
  expect((await Promise.all(decisions)).sort()).toEqual(["offer_closed", "offer_closed", "offer_closed", "work"]);
});
