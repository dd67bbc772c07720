import { sql } from "kysely";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { createAgent } from "../../src/control/agents.js";
import { openEvents, readEvents, readExecution } from "../../src/control/executions.js";
import { submit } from "../../src/control/submit.js";
import { readAuditTrail } from "../../src/store/audit.js";
import { loadExecution, loadInput } from "../../src/store/executions.js";
import { fencedWrites, takeLease, writeExecution } from "../../src/store/locked-execution.js";
import { resolveId } from "../../src/store/lookup.js";
import { openStore } from "../../src/store/open.js";
import { takeDueMessages } from "../../src/store/outbox.js";
import { createVault } from "../../src/store/vault.js";
import { lockWorkspace } from "../../src/store/workspaces.js";
import { openJournal } from "../../src/tools/pipeline/journal.js";
import { createWriter } from "../../src/turn/lease.js";
import { startPostgres, type TestPostgres } from "../fleet/postgres.js";
import { tempDir } from "../support/temp-dir.js";
import { waitFor } from "../support/wait-for.js";
import { OWNER, openControl } from "./open.js";

let postgres: TestPostgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.close());

describe.each(["sqlite", "postgres"])("on %s", (dialect) => {
  async function withExecution(message = "Work") {
    const control = await openControl(dialect === "postgres" ? await postgres.createDatabase() : undefined);
    const { id, session_id } = await submit(control, OWNER, { message });
    return { ...control, ref: { executionId: id, sessionId: session_id } };
  }

  const notice = (text: string) => (locked) => locked.emit({ type: "notice", text });

  test("text comes back as it went in, with NUL, lone surrogates and quotes", async () => {
    const message = "a\0b \ud800 '); drop table executions; --";
    const { store, ref } = await withExecution(message);
    expect((await loadInput(store, ref.executionId)).message).toBe(message);
  });

  test("events, calls and the audit trail are measured, and then read whole", async () => {
    const { ref, ...control } = await withExecution();
    const text = "é\0\\".repeat(20_000);
    await writeExecution(control.store, ref, notice(text));
    const { planBatch, readStored } = await openEvents(control, OWNER, ref.executionId);
    const [{ json }] = await readStored(1, 1);
    expect(JSON.parse(json.toString())).toEqual({ type: "notice", text });
    expect(await planBatch(0)).toMatchObject({ count: 1, hasMore: true });
    expect(await planBatch(1)).toEqual({ count: 1, bytes: json.length, hasMore: false });
    expect((await readExecution(control, OWNER, ref.executionId)).tool_calls).toEqual([]);
    const batch = (await readAuditTrail(control.store, OWNER).next()).value;
    expect(await batch.load()).toMatchObject([{ action: "submit" }]);
  });

  test("a call to a tool with any name is journalled, and its flags come back as booleans", async () => {
    const { store, ref } = await withExecution();
    const write = (work, options) => writeExecution(store, ref, work, options);
    const execution = await loadExecution(store, ref.executionId);
    const journal = await openJournal({ store, write, execution, hostId: "hst_1" });
    const request = { key: "1", tool: "a\0b\ud800", args: {} };
    await journal.admit(request, { verdict: { kind: "refuse", reason: "No such tool." }, message: "", inEngine: true });
    expect(await journal.find(request)).toMatchObject({ state: "refused", inEngine: true, delivered: false });
  });

  test("a transaction that fails leaves nothing behind", async () => {
    const control = await withExecution();
    const failing = writeExecution(control.store, control.ref, async (locked) => {
      await locked.db.deleteFrom("outbox").execute();
      throw new Error("No.");
    });
    await expect(failing).rejects.toThrow("No.");
    expect(await control.store.db.selectFrom("outbox").select("kind").execute()).toEqual([{ kind: "signal" }]);
  });

  test("writers on different connections give events ids without a gap or a repeat", async () => {
    const control = await withExecution();
    const other = await openStore(control.options);
    await Promise.all(
      Array.from({ length: 40 }, (_, index) =>
        writeExecution(index % 2 ? other : control.store, control.ref, notice(`${index}`)),
      ),
    );
    await other.close();
    const events = await readEvents(control, control.ref.executionId, 0);
    expect(events.map(({ id }) => id)).toEqual(Array.from({ length: 41 }, (_, index) => index + 1));
  });

  test("a write under an overtaken lease is refused", async () => {
    const control = await withExecution();
    const take = () =>
      writeExecution(control.store, control.ref, (locked) => {
        locked.update({ turnOpen: true });
        return fencedWrites(control.store, takeLease(locked));
      });
    const [stale, current] = [await take(), await take()];
    await expect(stale(notice("stale"))).rejects.toMatchObject({ code: "lease_lost" });
    await current(notice("current"));
    expect(await readEvents(control, control.ref.executionId, 1)).toMatchObject([{ text: "current" }]);
  });

  test("deferred writes keep their order, outlast a write that fails, need none to follow, and leave no gap", async () => {
    const control = await withExecution();
    const errors = [];
    const { write, defer, emit } = createWriter(
      (work, options) => writeExecution(control.store, control.ref, work, options),
      (error) => errors.push(error),
    );
    const texts = async () => (await readEvents(control, control.ref.executionId, 1)).map(({ text }) => text);
    const say = (text: string) => emit({ type: "text.delta", message_id: "msg_1", text });

    say("a");
    say("b");
    defer(notice("c"));
    say("d");
    await expect(write(() => Promise.reject(new Error("No.")))).rejects.toThrow("No.");
    await write(notice("e"));
    expect(await texts()).toEqual(["ab", "c", "d", "e"]);

    defer(notice("f"));
    await waitFor("the last one", async () => (await texts()).at(-1) === "f");
    expect(errors).toEqual([]);

    defer(() => Promise.reject(new Error("Lost.")));
    await expect(write(() => {})).rejects.toThrow("Lost.");
    defer(notice("after the gap"));
    await write(notice("g"));
    expect((await texts()).slice(-2)).toEqual(["f", "g"]);
  });

  test("an outbox message has one taker, and is due again if that one never reports", async () => {
    const { store, advance } = await withExecution();
    const claim = () => takeDueMessages(store, { kind: "signal", limit: 10, holdMs: 1000 });
    expect((await Promise.all([claim(), claim()])).flat()).toMatchObject([
      { payload: { signal: "invoke" }, attempts: 1 },
    ]);
    advance(1000);
    expect(await claim()).toMatchObject([{ attempts: 2 }]);
  });

  test("an id may be shortened to a unique prefix, within its org", async () => {
    const control = await withExecution();
    const { executionId } = control.ref;
    const resolve = (typed: string, orgId = OWNER.orgId) => resolveId(control.store, "executions", orgId, typed);
    expect([await resolve(executionId.slice(0, 6)), await resolve(executionId.slice(4, 8).toUpperCase())]).toEqual([
      executionId,
      executionId,
    ]);
    for (const typed of ["", "%", "aex_", `${executionId}0`])
      await expect(resolve(typed)).rejects.toMatchObject({ code: "not_found" });
    await expect(resolve(executionId, "org_other")).rejects.toMatchObject({ code: "not_found" });

    // Seventeen ids cannot all start with different hex digits.
    const ids = [executionId];
    while (ids.length < 17) ids.push((await submit(control, OWNER, { message: "More" })).id);
    const starts = ids.map((id) => id.slice(0, 5));
    await expect(resolve(starts.find((start, index) => starts.indexOf(start) !== index))).rejects.toMatchObject({
      code: "ambiguous_id",
    });
  });

  test("a store from a newer release is refused untouched", async () => {
    const { store, options } = await withExecution();
    await store.write((tx) => sql`insert into migrations values (999)`.execute(tx.db));
    const contents = () =>
      Promise.all([
        sql`select * from migrations`.execute(store.db),
        store.db.selectFrom("executions").selectAll().execute(),
      ]);
    const before = await contents();
    await expect(openStore(options)).rejects.toMatchObject({ code: "store_too_new" });
    expect(await contents()).toEqual(before);
  });

  test("processes that open a new store at once all find it migrated", async () => {
    const home = tempDir();
    const databaseUrl = dialect === "postgres" ? await postgres.createDatabase() : `sqlite:${home}/store.db`;
    const stores = await Promise.all([1, 2, 3, 4].map(() => openStore({ home, databaseUrl })));
    for (const store of stores) {
      expect(await store.db.selectFrom("orgs").select("id").execute()).toEqual([{ id: OWNER.orgId }]);
      await store.close();
    }
  });

  test("ids sort as bytes do, and a count is a number", async () => {
    const { store } = await withExecution();
    const ids = ["org_10", "org_9", "org_aa", "org_b", "org_local"];
    const orgs = ids.slice(0, -1).map((id) => ({ id, name: id, createdAt: store.now() }));
    await store.write((tx) => tx.db.insertInto("orgs").values(orgs).execute());
    const all = store.db.selectFrom("orgs");
    expect(await all.select("id").orderBy("id").execute()).toEqual(ids.map((id) => ({ id })));
    expect(await all.select((row) => row.fn.countAll().as("count")).execute()).toEqual([{ count: 5 }]);
  });

  test("a check and the write that depends on it are never parted by another process", async () => {
    const control = await withExecution();
    const stores = [control.store, await openStore(control.options)];
    const create = (store) => createAgent({ ...control, store }, { ...OWNER, role: "admin" }, { name: "twin" });
    const outcomes = await Promise.allSettled([...stores, ...stores].map(create));
    await stores[1].close();
    expect(outcomes.map((it) => it.reason?.code ?? "created").sort()).toEqual([
      "conflict",
      "conflict",
      "conflict",
      "created",
    ]);
  });

  test("of executions that want overlapping directories at once, one gets its own", async () => {
    const control = await withExecution();
    const root = tempDir({ "a/b/c/file": "" });
    const paths = [root, `${root}/a`, `${root}/a/b`, `${root}/a/b/c`];
    const executions = await Promise.all(
      paths.map((path) => submit(control, OWNER, { message: "Go", workspace: { path } })),
    );
    const holders = await Promise.all(
      executions.map(({ id, session_id }, index) =>
        writeExecution(control.store, { executionId: id, sessionId: session_id }, (locked) =>
          lockWorkspace(locked, `hst_${index % 2}`, paths[index]),
        ),
      ),
    );
    expect(holders.filter((holder) => holder === undefined)).toHaveLength(1);
  });
});

test("sealed values open only with their key, for their own record", () => {
  const sealed = createVault("key").encrypt({ TOKEN: "hunter2" }, "ain_1");
  expect(sealed).not.toContain("hunter2");
  expect(createVault("key").decrypt(sealed, "ain_1")).toEqual({ TOKEN: "hunter2" });
  expect(() => createVault("other").decrypt(sealed, "ain_1")).toThrow(/another key/);
  expect(() => createVault("key").decrypt(sealed, "ain_2")).toThrow(/another key/);
});
