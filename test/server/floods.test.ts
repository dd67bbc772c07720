import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { get, type IncomingMessage } from "node:http";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { everyItem } from "../../src/client/index.js";
import { LOCAL_ORG_ID } from "../../src/domain/ids.js";
import { LIMITS } from "../../src/domain/limits.js";
import { recordAudit } from "../../src/store/audit.js";
import { afterThisTest, waitFor } from "../support/index.js";
import { collect, OWNER_TOKEN, outcomeOf, type Plane, withTemporal } from "./plane.js";

const { startPlane } = withTemporal();

const MIB = 2 ** 20;
const NEVER_MS = 3_600_000;
const times = <Item>(length: number, make: (index: number) => Item) => Array.from({ length }, (_, it) => make(it));

function setLimits<Group extends object>(group: Group, values: Partial<Group>): void {
  const before = { ...group };
  afterThisTest(() => void Object.assign(group, before));
  Object.assign(group, values);
}

const post = ({ request }: Plane, body: string) => request("/v1/executions", { method: "POST", body });

async function openSocket({ url }: Plane) {
  const socket = connect(Number(new URL(url).port), "127.0.0.1").on("error", () => {});
  afterThisTest(() => void socket.destroy());
  await once(socket, "connect");
  return socket;
}

/** Sends the start of a body of 16 MB, and no more. */
async function beginUpload(plane: Plane, start: string) {
  const socket = await openSocket(plane);
  const headers = `host: localhost\r\nauthorization: Bearer ${OWNER_TOKEN}\r\ncontent-type: application/json`;
  socket.write(`POST /v1/executions HTTP/1.1\r\n${headers}\r\ncontent-length: 16000000\r\n\r\n${start}`);
  return socket;
}

/** Takes the headers of a reply and none of its body, until `readText`. */
async function stall({ url }: Plane, path: string) {
  const request = get(url + path, { agent: false, headers: { authorization: `Bearer ${OWNER_TOKEN}` } });
  afterThisTest(() => void request.destroy());
  const [response] = (await once(
    request.on("error", () => {}),
    "response",
  )) as [IncomingMessage];
  response.on("error", () => {});
  return { status: response.statusCode, readText: () => text(response), leave: () => request.destroy() };
}

test("a body of very many keys, items or levels is refused in few words, and so is one with a long key", async () => {
  const plane = await startPlane();
  const refusals: [string, string][] = [
    [`{${times(1e6, (index) => `"k${index}":1`)}}`, "over 50,000 keys and items"],
    [`{"message":"a","attachments":[${"0,".repeat(1e6)}0]}`, "over 50,000 keys and items"],
    ["[".repeat(1e6), "nested over 64"],
    [`{"message":"a","agent":{"mcp_servers":{${times(1000, (it) => `"s${it}":{"comand":"a"}`)}}}}`, "mcp_servers"],
    [`{"message":"a","${"k".repeat(1e6)}":1}`, "Unknown key"],
    [`{"message":"a","agent":"${"x".repeat(1e6)}"}`, ""],
    [`{"message":"a","output_schema":{"$ref":"${"x".repeat(90_000)}"}}`, ""],
  ];
  for (const [body, cause] of refusals) {
    const response = await post(plane, body);
    const reply = await response.text();
    expect(Math.floor(response.status / 100)).toBe(4);
    expect(JSON.parse(reply).detail).toContain(cause);
    expect(reply.length).toBeLessThan(LIMITS.api.problemChars + 200);
  }
  expect((await plane.submit({ message: '[{,\\"'.repeat(200_000) })).phase).toBe("PENDING");
});

test("a body that stops coming is refused, and its connection closed", async () => {
  setLimits(LIMITS.api, { bodyGraceMs: 50 });
  const socket = await beginUpload(await startPlane(), '{"message":"');
  expect((await collect(socket)).join("")).toMatch(/^HTTP\/1.1 408.*"code":"request_timeout"/s);
});

test("a token's large bodies share a bound, which keeps out neither its small ones nor another token's", async () => {
  setLimits(LIMITS.api, { tokenBodiesBytes: MIB, bodyGraceMs: NEVER_MS });
  const plane = await startPlane();
  const large = { message: "x".repeat(0.75 * MIB) };
  const other = await plane.person("other", "submitter");
  // Of two that overlap either may be refused, so the second is sent once the server has taken all of the first.
  const arrived: IncomingMessage[] = [];
  const note = (message: unknown) => void arrived.push((message as { request: IncomingMessage }).request);
  subscribe("http.server.request.start", note);
  afterThisTest(() => void unsubscribe("http.server.request.start", note));
  const upload = await beginUpload(plane, `{"message":"${large.message}`);
  await waitFor("the first to be taken", () =>
    arrived.some(({ socket, readableLength }) => socket.bytesRead === upload.bytesWritten && readableLength === 0),
  );
  expect((await post(plane, JSON.stringify(large))).status).toBe(429);
  await plane.submit();
  await other.executions.create(large);
  upload.destroy();
  expect((await plane.submit(large)).phase).toBe("PENDING");
});

test("streams that nobody reads hold little, and are dropped; a client that paused gets every event", async () => {
  setLimits(LIMITS.api, { unreadMs: NEVER_MS });
  const plane = await startPlane();
  const execution = await plane.submit();
  const path = `/v1/executions/${execution.id}/events`;
  await plane.emit(
    execution,
    times(60, () => ({ type: "notice", text: "x".repeat(400_000) })),
  );
  await plane.complete(execution);

  const [unread] = await Promise.all(times(20, () => stall(plane, path)));
  expect(await collect(plane.owner.executions.events(execution.id))).toHaveLength(62);
  // What a stream had loaded by now would not show this.
  const body = JSON.stringify({ type: "notice", text: "written late" });
  await plane.store.write((tx) => tx.db.updateTable("events").set({ body }).where("id", "=", 61).execute());
  expect(await unread?.readText()).toContain("written late");

  setLimits(LIMITS.api, { unreadMs: 100 });
  const states: string[] = [];
  const ids: number[] = [];
  const drops = () => plane.logged.filter((line) => line.includes("reader.dropped")).length;
  for await (const { id } of plane.owner.executions.events(execution.id, {
    onConnection: (it) => states.push(it.state),
  })) {
    if (ids.push(id) === 1) await waitFor("the paused client to be dropped", drops);
    if (id === 1) LIMITS.api.unreadMs = NEVER_MS;
  }
  expect(ids).toEqual(times(62, (index) => index + 1));
  expect(states).toContain("reconnecting");
});

test("large replies share a bound, and those that nobody reads make way", async () => {
  setLimits(LIMITS.api, { unreadBytes: MIB, unreadMs: NEVER_MS, crowdedUnreadMs: 50 });
  const plane = await startPlane();
  const execution = await plane.submit();
  const { id } = await plane.hold(execution, "x".repeat(7_000_000));
  await plane.complete(execution);

  const unread = [await stall(plane, `/v1/approvals/${id}`), await stall(plane, `/v1/approvals/${id}`)];
  const refused = await plane.request(`/v1/approvals/${id}`);
  expect([refused.status, refused.headers.get("retry-after")]).toEqual([429, "1"]);
  await plane.owner.me();
  const events = await collect(plane.owner.executions.events(execution.id));
  expect(events.map(({ type }) => type)).toContain("approval.offered");
  await expect(Promise.all(unread.map(({ readText }) => readText()))).rejects.toThrow("aborted");
});

test("a page of large items ends early, and its cursor leads to the rest", async () => {
  setLimits(LIMITS.api, { pageChars: 10_000 });
  const { owner, submit, hold } = await startPlane();
  for (const letter of "abc") await hold(await submit(), letter.repeat(4000));
  expect((await owner.approvals.list()).items).toHaveLength(2);
  expect(await collect(everyItem(owner.approvals.list))).toHaveLength(3);
});

test("a token has only so many streams, and a closed one frees its place", async () => {
  setLimits(LIMITS.api, { tokenStreams: 2 });
  const plane = await startPlane();
  const path = `/v1/executions/${(await plane.submit()).id}/events`;
  const [first] = [await stall(plane, path), await stall(plane, path)];
  expect((await stall(plane, path)).status).toBe(429);
  const { token } = await plane.person("other", "viewer");
  expect((await plane.request(path, { headers: { authorization: `Bearer ${token}` } })).status).toBe(200);
  first.leave();
  await waitFor("a free place", async () => (await stall(plane, path)).status === 200);
});

test("idle connections make way for new ones, and a stream keeps its own", async () => {
  setLimits(LIMITS.api, { connections: 5, headersMs: 200_000 });
  const plane = await startPlane();
  const execution = await plane.submit();
  const stream = await stall(plane, `/v1/executions/${execution.id}/events`);
  const idle = await Promise.all(times(20, async () => (await openSocket(plane)).resume()));
  await waitFor("most to be closed", () => idle.filter((socket) => !socket.closed).length < 5);
  expect((await stall(plane, "/v1/me")).status).toBe(200);
  await plane.complete(execution);
  expect(await stream.readText()).toContain("execution.ended");
});

test("pipelined requests are answered in turn, and an endless queue of them is cut off", async () => {
  const plane = await startPlane();
  const ask = (last = "") => `GET /livez HTTP/1.1\r\nhost: localhost\r\n${last}\r\n`;
  const answersTo = async (count: number) => {
    const socket = await openSocket(plane);
    socket.write(ask().repeat(count - 1) + ask("connection: close\r\n"));
    return (await text(socket).catch(() => "")).split("200 OK").length - 1;
  };
  expect(await answersTo(10)).toBe(10);
  expect(await answersTo(5000)).toBeLessThan(5000);
});

test("a flood or a guesser gets 429, and keeps out no other token at its address, and no probe", async () => {
  const seldom = 1 / 3600;
  setLimits(LIMITS.rates, { tokenPerSecond: seldom, addressPerSecond: seldom, guessesPerSecond: seldom });
  setLimits(LIMITS.rates, { tokenBurst: 10, addressBurst: 5, guessBurst: 3 });
  const plane = await startPlane();
  const [flooder, other] = [await plane.person("flooder", "viewer"), await plane.person("other", "viewer")];
  const flood = async (path: string, token: (index: number) => string) => {
    const send = (index: number) => plane.request(path, { headers: { authorization: `Bearer ${token(index)}` } });
    const refused = (await Promise.all(times(20, send))).filter(({ status }) => status === 429);
    expect(Number(refused[0]?.headers.get("retry-after"))).toBeGreaterThan(3000);
    expect(refused[0]?.headers.get("content-type")).toBe("application/problem+json");
    return [20 - refused.length, (await refused[0]?.json())?.code];
  };
  expect(await flood("/v1/me", (index) => `hf_guess${index}`)).toEqual([3, "too_many_guesses"]);
  expect(await flood("/nothing", () => "")).toEqual([5, "rate_limited"]);
  expect(await flood("/v1/me", () => flooder.token)).toEqual([10, "rate_limited"]);

  expect((await other.me()).name).toBe("other");
  // A probe that times out on a busy machine is 503. One that was limited would stay so for an hour.
  for (const probe of ["/healthz", "/readyz", "/livez"])
    await waitFor(probe, async () => (await plane.request(probe)).ok);
  expect(await outcomeOf(flooder.me())).toBe("rate_limited");
  expect(plane.logged.filter((line) => line.includes("client.limited"))).toHaveLength(3);
});

test("a client that is refused a stream waits, and then gets every event", async () => {
  setLimits(LIMITS.api, { tokenStreams: 1 });
  const plane = await startPlane();
  const execution = await plane.submit();
  const first = await stall(plane, `/v1/executions/${execution.id}/events`);
  await plane.emit(execution, [{ type: "notice", text: "a" }]);
  const events = collect(plane.owner.executions.events(execution.id));
  await waitFor("a refusal", () => plane.logged.some((line) => line.includes('"status":429')));
  first.leave();
  await plane.complete(execution);
  expect(await events).toHaveLength(3);
});

test("large rows are loaded a few at a time, and none once the page is full", async () => {
  const { owner, store, submit, hold } = await startPlane();
  const execution = await submit();
  const letters = [..."abcde"];
  const held = [];
  for (const letter of letters) held.push(await hold(execution, letter.repeat(1.5 * MIB)));
  const firstLetters = (items: { args: object }[]) => items.map(({ args }) => args.command[0]);
  expect(firstLetters((await owner.executions.get(execution.id)).tool_calls)).toEqual(letters);
  expect(firstLetters(await collect(everyItem((page) => owner.approvals.list({ ...page, limit: 2 }))))).toEqual(
    letters,
  );

  setLimits(LIMITS.api, { pageChars: MIB });
  const shown = "not JSON".repeat(MIB);
  await store.write((tx) => tx.db.updateTable("offers").set({ shown }).where("id", "=", held[4].id).execute());
  expect(firstLetters((await owner.approvals.list()).items)).toEqual(["a"]);
});

test("an audit export that nobody reads has loaded little of what follows", async () => {
  setLimits(LIMITS.api, { unreadMs: NEVER_MS });
  const plane = await startPlane();
  const act = { orgId: LOCAL_ORG_ID, actorName: "ci", action: "note", detail: { text: "x".repeat(400_000) } };
  await plane.store.write((tx) => Promise.all(times(60, () => recordAudit(tx, act))));
  const unread = await stall(plane, "/v1/audit");
  await plane.store.write((tx) => tx.db.updateTable("audit").set({ actorName: "late" }).execute());
  const entries = (await unread.readText()).trim().split("\n");
  expect([entries.length, JSON.parse(entries[59]).by]).toEqual([60, "late"]);
});
