import fc from "fast-check";
import { expect, test } from "vitest";
import { executionSchema } from "../../src/api/executions.js";
import { everyItem } from "../../src/client/index.js";
import { outputBlobKey } from "../../src/store/blobs/blobs.js";
import { collect, outcomeOf, withTemporal } from "./plane.js";

const { startPlane } = withTemporal();

test("a submitted execution is pending, fits its schema and is found by a prefix of its id", async () => {
  const { request, owner } = await startPlane();
  const response = await request("/v1/executions", { method: "POST", body: '{"message":"Fix it"}' });
  const execution = executionSchema.parse(await response.json());
  expect([response.status, response.headers.get("location")]).toEqual([201, `/v1/executions/${execution.id}`]);
  expect(execution).toMatchObject({ phase: "PENDING", turn_seq: 0, submitted_by: "owner", pending_approvals: [] });
  expect(await owner.executions.get(execution.id.slice(0, 10))).toEqual(execution);
});

test("requests with one Idempotency-Key make one execution, and another body with that key is refused", async () => {
  const { owner, count } = await startPlane();
  const create = (message: string) => owner.executions.create({ message }, { idempotencyKey: "key-1" });
  const twins = await Promise.all([create("a"), create("a"), create("a")]);
  expect(new Set(twins.map(({ id }) => id)).size).toBe(1);
  expect(await outcomeOf(create("b"))).toBe("idempotency_conflict");
  expect(await count("executions")).toBe(1);
});

test("executions are listed newest first, in pages, and by session or phase", async () => {
  const { owner, submit, complete, clock } = await startPlane();
  const made = [await submit()];
  for (const session_id of [undefined, made[0].session_id, undefined, undefined]) {
    clock.aheadMs += 10;
    made.push(await submit({ session_id }));
  }
  await complete(made[1]);
  const idsOf = async (query) =>
    (await collect(everyItem((page) => owner.executions.list({ ...page, ...query, limit: 2 })))).map(({ id }) => id);
  expect(await idsOf({})).toEqual(made.map(({ id }) => id).reverse());
  expect(await idsOf({ session_id: made[0].session_id.slice(0, 12) })).toEqual([made[2].id, made[0].id]);
  expect(await idsOf({ phase: "COMPLETED" })).toEqual([made[1].id]);
});

test("pause, resume and cancel are answered with 202, and an ended execution takes no more", async () => {
  const { request, submit, owner } = await startPlane();
  const { id } = await submit();
  for (const [name, phase] of [
    ["pause", "PAUSED"],
    ["resume", "PENDING"],
    ["cancel", "CANCELLED"],
  ]) {
    const response = await request(`/v1/executions/${id}/${name}`, { method: "POST" });
    expect([response.status, (await response.json()).phase]).toEqual([202, phase]);
  }
  expect(await outcomeOf(owner.executions.resume(id))).toBe("execution_ended");
  expect(await outcomeOf(owner.executions.steer(id, "More"))).toBe("execution_ended");
});

test("a steering message that is sent again with its key is stored once, even after the end", async () => {
  const { owner, submit } = await startPlane();
  const { id } = await submit();
  const steer = (message: string) => owner.executions.steer(id, message, { idempotencyKey: "once" });
  await Promise.all([steer("More"), steer("More")]);
  expect(await outcomeOf(steer("Less"))).toBe("idempotency_conflict");
  await owner.executions.cancel(id);
  await steer("More");
  const events = await collect(owner.executions.events(id));
  expect(events.filter((event) => event.type === "user.message" && event.text === "More")).toHaveLength(1);
});

test("an execution shows its latest 100 calls, and the rest are paged", async () => {
  const { owner, submit, hold } = await startPlane();
  const execution = await submit();
  const commands = Array.from({ length: 105 }, (_, index) => `echo ${index}`);
  for (const command of commands) await hold(execution, command);
  const paged = await collect(everyItem((page) => owner.executions.toolCalls(execution.id, page)));
  expect(paged.map(({ args }) => args.command)).toEqual(commands);
  expect((await owner.executions.get(execution.id)).tool_calls).toEqual(paged.slice(5));
  expect((await collect(everyItem(owner.approvals.list))).map(({ args }) => args.command)).toEqual(commands);
});

test("the pages of a call's output join into the whole text, whatever their size", async () => {
  const { owner, submit, hold, store } = await startPlane();
  const execution = await submit();
  const { callId } = await hold(execution, "cat log");
  expect(await owner.executions.output(execution.id, callId)).toEqual({
    text: "",
    offset: 0,
    next_offset: null,
    size: 0,
  });
  await fc.assert(
    fc.asyncProperty(fc.string({ unit: "binary" }), fc.integer({ min: 4, max: 12 }), async (text, limit) => {
      await store.blobs.put(outputBlobKey(execution.session_id, callId), [text]);
      let joined = "";
      for (let offset: number | null = 0; offset !== null; ) {
        const page = await owner.executions.output(execution.id, callId.slice(0, 12), { offset, limit });
        [joined, offset] = [joined + page.text, page.next_offset];
      }
      expect(joined).toBe(text);
    }),
    { seed: 1, numRuns: 20 },
  );
});
