import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { build } from "esbuild";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { createClient, everyItem, HoldfastError } from "../../src/client/index.js";

async function clientOf(answer: RequestListener, options = {}) {
  const server = createServer(answer).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { client: createClient({ url, token: "t", ...options }), server, url };
}

async function collect<Item>(items: AsyncIterable<Item>) {
  const all: Item[] = [];
  for await (const item of items) all.push(item);
  return all;
}

const SSE = { "content-type": "text/event-stream" };
const frame = (id: number, type = "notice") => `id: ${id}\ndata: ${JSON.stringify({ id, type, text: "é😀" })}\n\n`;

test("a problem document becomes a HoldfastError with its code and sentence", async () => {
  const { client } = await clientOf((_, response) =>
    response.writeHead(409).end(JSON.stringify({ code: "offer_closed", detail: "Too late." })),
  );
  const error = await client.approvals.get("apr_1").catch((thrown) => thrown);
  expect(error).toBeInstanceOf(HoldfastError);
  expect(error).toMatchObject({ code: "offer_closed", message: "Too late." });
});

test.each([200, 502])("an HTTP %i from something else is reported as such", async (status) => {
  const { client } = await clientOf((_, response) => response.writeHead(status).end("<html>"));
  await expect(client.me()).rejects.toThrow("other than Holdfast");
});

test("a closed port and a server that never answers are both unreachable, by address", async () => {
  const { client, server, url } = await clientOf(() => {}, { timeoutMs: 50 });
  await expect(client.me()).rejects.toThrow(`does not answer at ${url} (no answer in 50 ms)`);
  server.close().closeAllConnections();
  await expect(createClient({ url, token: "t" }).me()).rejects.toMatchObject({ code: "unreachable" });
});

test("a bad address or token is refused before any request", () => {
  expect(() => createClient({ url: "localhost:7234", token: "t" })).toThrow("is not an address");
  expect(() => createClient({ url: "http://localhost", token: "a\nb" })).toThrow("copy it again");
});

test("an id stays one segment of the path", async () => {
  const { client } = await clientOf((request, response) => response.end(JSON.stringify(request.url)));
  expect(await client.executions.get("a/../b?c#d")).toBe("/v1/executions/a%2F..%2Fb%3Fc%23d");
  for (const id of ["", ".", ".."]) await expect(client.agents.delete(id)).rejects.toMatchObject({ code: "not_found" });
});

test("everyItem follows the cursors to the last page", async () => {
  const { client } = await clientOf((request, response) => {
    const page = request.url?.endsWith("cursor=c")
      ? { items: [3], next_cursor: null }
      : { items: [1, 2], next_cursor: "c" };
    response.end(JSON.stringify(page));
  });
  expect(await collect(everyItem(client.agents.list))).toEqual([1, 2, 3]);
});

test("events arrive once and in order wherever the connection is cut", async () => {
  const ids = [1, 2, 3, 4, 5];
  await fc.assert(
    fc.asyncProperty(fc.array(fc.nat(250), { maxLength: 2 }), async (cuts) => {
      const left = [...cuts];
      const fetch = async (_url, { headers }) => {
        const rest = ids.slice(Number(headers["last-event-id"]));
        const bytes = Buffer.from(rest.map((id) => frame(id, id === 5 ? "execution.ended" : "notice")).join(""));
        const oneByOne = [...bytes.subarray(0, left.shift())].map((byte) => Uint8Array.of(byte));
        return new Response(ReadableStream.from(oneByOne), { headers: SSE });
      };
      const events = await collect(createClient({ url: "http://unused", token: "t", fetch }).executions.events("e"));
      expect(events.map(({ id, text }) => [id, text])).toEqual(ids.map((id) => [id, "é😀"]));
    }),
    { seed: 1, numRuns: 15 },
  );
});

test("a silent connection and a proxy's error are retried, and the caller is told", async () => {
  const answers: RequestListener[] = [
    (_, response) => response.writeHead(200, SSE).write(frame(1)),
    (_, response) => response.writeHead(502).end("Bad gateway"),
  ];
  const last: RequestListener = (_, response) =>
    response.writeHead(200, SSE).end(frame(1) + frame(2, "execution.ended"));
  const { client } = await clientOf((request, response) => (answers.shift() ?? last)(request, response));
  const states: string[] = [];
  const events = client.executions.events("e", { silenceMs: 1000, onConnection: ({ state }) => states.push(state) });
  expect((await collect(events)).map(({ id }) => id)).toEqual([1, 2]);
  expect(states).toContain("reconnecting");
  expect(states.at(-1)).toBe("open");
});

test("a refusal is not retried", async () => {
  const { client } = await clientOf((_, response) =>
    response.writeHead(401).end(JSON.stringify({ code: "unauthorized", detail: "No." })),
  );
  await expect(collect(client.executions.events("e"))).rejects.toMatchObject({ code: "unauthorized" });
});

test.each(["aborting", "leaving the loop"])("%s ends the iteration and the connection", async (way) => {
  let closed = false;
  const { client } = await clientOf((_, response) => {
    response.on("close", () => (closed = true));
    response.writeHead(200, SSE).write(frame(1));
  });
  const stop = new AbortController();
  for await (const _ of client.executions.events("e", { signal: stop.signal })) {
    if (way !== "aborting") break;
    setImmediate(() => stop.abort());
  }
  await expect.poll(() => closed, { timeout: 10_000 }).toBe(true);
});

test("the client bundles for a browser with no package but the event parser", async () => {
  const { metafile } = await build({
    entryPoints: ["src/client/index.ts"],
    bundle: true,
    platform: "browser",
    write: false,
    metafile: true,
  });
  const packages = Object.keys(metafile.inputs).flatMap((path) => /.*node_modules\/([^/]+)/.exec(path)?.[1] ?? []);
  expect([...new Set(packages)]).toEqual(["eventsource-parser"]);
});

test("a 429 is waited out, from a proxy too, unless the wait is too long or the token is wrong", async () => {
  const refusing = (body: object, retryAfter: string) => {
    let requests = 0;
    return clientOf((_, response) =>
      requests++ === 0
        ? response.writeHead(429, { "retry-after": retryAfter }).end(JSON.stringify(body))
        : response.end(`${requests}`),
    ).then(({ client }) => client.executions.create({ message: "a" }).catch(({ code }) => code));
  };
  const outcomes = await Promise.all([
    refusing({ code: "rate_limited", detail: "Wait." }, "1"),
    refusing({}, "soon"),
    refusing({ code: "rate_limited", detail: "Wait." }, "3600"),
    refusing({ code: "too_many_guesses", detail: "No." }, "1"),
  ]);
  expect(outcomes).toEqual([2, 2, "rate_limited", "too_many_guesses"]);
});
