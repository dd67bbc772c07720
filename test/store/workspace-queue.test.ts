import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { commandExecution, readExecution } from "../../src/control/executions.js";
import { submit } from "../../src/control/submit.js";
import { sweep } from "../../src/control/sweep.js";
import { LIMITS } from "../../src/domain/limits.js";
import { addDiscard, renewDiscard } from "../../src/store/discards.js";
import { loadExecution } from "../../src/store/executions.js";
import { writeExecution } from "../../src/store/locked-execution.js";
import { takeDueMessages } from "../../src/store/outbox.js";
import { recordEnding } from "../../src/store/phases.js";
import { lockWorkspace } from "../../src/store/workspaces.js";
import { checkWait, waitForDirectory, waitForHost } from "../../src/turn/waits.js";
import { startPostgres, type TestPostgres } from "../fleet/postgres.js";
import { tempDir } from "../support/temp-dir.js";
import { OWNER, openControl } from "./open.js";

const TIMEOUT_MS = 60_000;
let postgres: TestPostgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.close());

describe.each(["sqlite", "postgres"])("on %s", (dialect) => {
  async function openQueue() {
    const control = await openControl(dialect === "postgres" ? await postgres.createDatabase() : undefined);
    const { store } = control;
    const services = { store, config: { workspaceLockTimeoutMs: TIMEOUT_MS } };
    const root = tempDir({ "a/x/file": "", "a/y/file": "", "a-b/file": "", "a0/file": "" });

    async function add(path: string, driver = "workflow") {
      control.advance(1);
      const dir = `${root}/${path}`;
      const { id, session_id } = await submit(control, OWNER, { message: "Go", workspace: { path: dir } }, { driver });
      const write = (work) => writeExecution(store, { executionId: id, sessionId: session_id }, work);
      return {
        id,
        /** As a turn does. Answers who is in the way. */
        lock: () =>
          write(async (locked) => {
            const blocker = await lockWorkspace(locked, "hst_1", dir);
            if (blocker) await waitForDirectory(locked, { dir, blocker, timeoutMs: TIMEOUT_MS });
            return blocker?.id;
          }),
        beginDiscard: () => store.write((tx) => addDiscard(tx, id, dir)),
        end: () => write((locked) => recordEnding(locked, { phase: "CANCELLED" })),
        check: async () => checkWait(services, await loadExecution(store, id)),
        loseHost: async () => waitForHost(services, await loadExecution(store, id), "The host is away."),
      };
    }
    async function takeWoken() {
      const due = await takeDueMessages(store, { kind: "signal", limit: 100, holdMs: 10 * TIMEOUT_MS });
      return due.flatMap(({ payload }) => (payload.signal === "reinvoke" ? payload.executionId : [])).sort();
    }
    return { ...control, add, takeWoken };
  }

  test("runs get a directory in the order submitted, whichever asks first, and only the next is woken", async () => {
    const { add, takeWoken } = await openQueue();
    const [first, second, third] = [await add("a"), await add("a"), await add("a")];
    expect([await third.lock(), await second.lock(), await first.lock()]).toEqual([first.id, first.id, undefined]);
    await first.end();
    expect(await takeWoken()).toEqual([second.id]);
    expect([await third.lock(), await second.lock()]).toEqual([second.id, undefined]);
  });

  test("the first run sleeps between looks at a discard, and takes the directory from one that fell silent", async () => {
    const { add, store, advance } = await openQueue();
    const done = await add("a/x");
    await done.end();
    const hold = await done.beginDiscard();
    const [first, second] = [await add("a"), await add("a")];
    expect(await first.check()).toBeLessThan(LIMITS.review.discardSilenceMs);
    expect([await second.lock(), await first.lock()]).toEqual([first.id, done.id]);
    advance(LIMITS.review.discardSilenceMs + 1);
    expect([await first.check(), await first.lock()]).toEqual([undefined, undefined]);
    expect(await store.write((tx) => renewDiscard(tx, hold))).toBe(false);
  });

  test("runs inside a directory cannot starve one that wants all of it, and go side by side after it", async () => {
    const { add, takeWoken } = await openQueue();
    const [inner, outer, x, y] = [await add("a/x"), await add("a"), await add("a/x"), await add("a/y")];
    expect([await inner.lock(), await outer.lock(), await y.lock()]).toEqual([undefined, inner.id, outer.id]);
    for (const neighbour of ["a-b", "a0"]) expect(await (await add(neighbour)).lock()).toBeUndefined();
    await inner.end();
    expect([await outer.lock(), await x.lock()]).toEqual([undefined, outer.id]);
    await takeWoken();
    await outer.end();
    expect(await takeWoken()).toEqual([x.id, y.id].sort());
    expect([await y.lock(), await x.lock()]).toEqual([undefined, undefined]);
  });

  test.each(["pause", "cancel", "lost host"])("the first in the queue gives its place up at a %s", async (cause) => {
    const queue = await openQueue();
    const [first, second] = [await queue.add("a"), await queue.add("a")];
    expect(await second.lock()).toBe(first.id);
    await (cause === "lost host" ? first.loseHost() : commandExecution(queue, OWNER, first.id, cause));
    expect(await queue.takeWoken()).toEqual([second.id]);
    expect(await second.lock()).toBeUndefined();
  });

  test("the sweep wakes only the run behind one whose own workflow has stopped asking", async () => {
    const queue = await openQueue();
    const [holder, abandoned] = [await queue.add("a"), await queue.add("a", "caller")];
    for (const run of [holder, abandoned]) await run.lock();
    const [next, last] = [await queue.add("a"), await queue.add("a")];
    for (const run of [next, last]) await run.lock();
    await holder.end();
    expect(await next.lock()).toBe(abandoned.id);
    queue.advance(30_000);
    await sweep(queue);
    expect(await queue.takeWoken()).toEqual([next.id]);
    expect(await next.lock()).toBeUndefined();
  });

  test("the time limit counts from when the directory is held, and not while all wait for a worker", async () => {
    const queue = await openQueue();
    const [first, second] = [await queue.add("a"), await queue.add("a")];
    await second.check();
    queue.advance(2 * TIMEOUT_MS);
    expect(await second.check()).toBeGreaterThan(0);
    await first.lock();
    expect(await second.check()).toBe(TIMEOUT_MS);
    queue.advance(TIMEOUT_MS - 1);
    expect(await second.check()).toBe(1);
    const { waiting_for } = await readExecution(queue, OWNER, second.id);
    expect(waiting_for).toMatchObject({ reason: "directory", execution_id: first.id });
    queue.advance(1);
    expect(await second.check()).toBe(0);
    expect((await loadExecution(queue.store, second.id)).wait).toMatchObject({ error: { code: "workspace_locked" } });
  });
});
