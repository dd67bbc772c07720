import { sql } from "kysely";
import { expect, test } from "vitest";
import { readEvents } from "../../src/control/reads.js";
import { submit } from "../../src/control/submit.js";
import { loadInput } from "../../src/store/executions.js";
import { fencedWrites, takeLease } from "../../src/store/lease.js";
import { writeExecution } from "../../src/store/locked-execution.js";
import { resolveId } from "../../src/store/lookup.js";
import { claimDue } from "../../src/store/outbox.js";
import { openStore } from "../../src/store/store.js";
import { createVault } from "../../src/store/vault.js";
import { OWNER, openControl } from "./open.js";

async function withExecution(message = "Work") {
  const control = await openControl();
  const { id, session_id } = await submit(control, OWNER, { message });
  return { ...control, ref: { executionId: id, sessionId: session_id } };
}

const notice = (text: string) => (locked) => locked.emit({ type: "notice", text });

test("text comes back as it went in, with NUL, lone surrogates and quotes", async () => {
  const message = "a\0b \ud800 '); drop table executions; --";
  const { store, ref } = await withExecution(message);
  expect((await loadInput(store.db, ref.executionId)).message).toBe(message);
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

test("an outbox message has one taker, and is due again if that one never reports", async () => {
  const { store, advance } = await withExecution();
  const claim = () => claimDue(store, { kind: "signal", limit: 10, holdMs: 1000 });
  expect((await Promise.all([claim(), claim()])).flat()).toMatchObject([
    { payload: { signal: "invoke" }, attempts: 1 },
  ]);
  advance(1000);
  expect(await claim()).toMatchObject([{ attempts: 2 }]);
});

test("an id may be shortened to a unique prefix, within its org", async () => {
  const control = await withExecution();
  const { executionId } = control.ref;
  const resolve = (typed: string, orgId = OWNER.orgId) => resolveId(control.store.db, "executions", orgId, typed);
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

test("sealed values open only with their key, for their own record", () => {
  const sealed = createVault("key").seal({ TOKEN: "hunter2" }, "ain_1");
  expect(sealed).not.toContain("hunter2");
  expect(createVault("key").open(sealed, "ain_1")).toEqual({ TOKEN: "hunter2" });
  expect(() => createVault("other").open(sealed, "ain_1")).toThrow(/another key/);
  expect(() => createVault("key").open(sealed, "ain_2")).toThrow(/another key/);
});
