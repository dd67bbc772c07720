import { expect, test } from "vitest";
import { waitFor } from "../support/index.js";
import { collect, outcomeOf, withTemporal } from "./plane.js";

const { startPlane } = withTemporal();

const notices = (count: number, text = "a\nb") =>
  Array.from({ length: count }, () => ({ type: "notice" as const, text }));
const upTo = (last: number) => Array.from({ length: last }, (_, index) => index + 1);
const idsOf = (events: { id: number }[]) => events.map(({ id }) => id);

test("a stream resumes after Last-Event-ID and ends with the execution", async () => {
  const { submit, emit, complete, request } = await startPlane();
  const execution = await submit();
  await emit(execution, notices(2));
  const after = (id: number) =>
    request(`/v1/executions/${execution.id}/events`, { headers: { "last-event-id": `${id}` } });
  expect((await after(9)).status).toBe(400);
  const response = await after(2);
  await complete(execution);
  expect(response.headers.get("content-type")).toBe("text/event-stream");
  expect(await response.text()).toMatch(
    /^id: 3\nevent: notice\ndata: {.*}\n\nid: 4\nevent: execution.ended\ndata: {.*}\n\n$/,
  );
  expect((await after(4)).status).toBe(204);
});

test("many streams each get every event of their own execution, in order", async () => {
  const { owner, submit, emit, complete } = await startPlane();
  const executions = [await submit(), await submit()];
  const streams = upTo(20).map((index) => collect(owner.executions.events(executions[index % 2].id)));
  for (const size of [1, 450, 1, 1]) for (const execution of executions) await emit(execution, notices(size));
  await Promise.all(executions.map(complete));
  for (const [index, events] of (await Promise.all(streams)).entries()) {
    expect(idsOf(events)).toEqual(upTo(455));
    expect(new Set(events.map((event) => event.execution_id))).toEqual(new Set([executions[(index + 1) % 2].id]));
  }
});

test("a client follows a stream across a restart of the control plane, without gap or repeat", async () => {
  const first = await startPlane();
  const execution = await first.submit();
  const states: string[] = [];
  const events = collect(
    first.owner.executions.events(execution.id, { onConnection: ({ state }) => states.push(state) }),
  );
  await waitFor("the stream to open", () => states.includes("open"));
  await first.emit(execution, notices(3));
  await first.stop();
  await first.emit(execution, notices(3));
  await waitFor("the client to notice", () => states.includes("reconnecting"));
  const second = await startPlane({ home: first.home, url: first.url });
  await second.complete(execution);
  expect(idsOf(await events)).toEqual(upTo(8));
});

test("events are read from the store only as fast as the reader takes them", async () => {
  const { submit, emit, complete, request, store, owner } = await startPlane();
  const execution = await submit();
  await emit(execution, notices(3000, "x".repeat(10_000)));
  await complete(execution);
  const stalled = await request(`/v1/executions/${execution.id}/events`);
  // A second reader gets all 30 MB, so the first stream has had time to run ahead if it were going to.
  expect(await collect(owner.executions.events(execution.id))).toHaveLength(3002);
  const body = JSON.stringify({ type: "notice", text: "written late" });
  await store.write((tx) => tx.db.updateTable("events").set({ body }).where("id", "=", 3001).execute());
  expect((await stalled.text()).includes("written late")).toBe(true);
});

test("revoking a token, on any control plane, ends its streams and no others", async () => {
  const plane = await startPlane();
  const other = await startPlane({ home: plane.home });
  const execution = await plane.submit();
  const [revoked, kept] = [await plane.person("viewer-1", "viewer"), await plane.person("viewer-2", "viewer")];
  const states: string[] = [];
  const options = { onConnection: ({ state }) => states.push(state) };
  const cutOff = outcomeOf(collect(revoked.executions.events(execution.id, options)));
  const whole = collect(kept.executions.events(execution.id, options));
  await waitFor("both streams to open", () => states.length === 2);
  await other.owner.tokens.revoke(revoked.tokenId);
  expect(await cutOff).toBe("unauthorized");
  await plane.complete(execution);
  expect(idsOf(await whole)).toEqual([1, 2]);
  expect(states).toEqual(["open", "open", "reconnecting"]);
});
