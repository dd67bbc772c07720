import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createTcpServer } from "node:net";
import { json } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { expect, onTestFinished, test, vi } from "vitest";
import { endpointOf } from "../../src/models/endpoint.js";
import { eventsOf, post } from "../../src/models/transport.js";
import { waitFor } from "../support/wait-for.js";
import { PROTOCOLS, rig } from "./rig.js";

const CREATE = {
  anthropic: (options, body) => new Anthropic(options).messages.create(body),
  "openai-chat": (options, body) => new OpenAI(options).chat.completions.create(body),
  "openai-responses": (options, body) => new OpenAI(options).responses.create(body),
};

test.each(PROTOCOLS)("over %s, a request has the headers that the vendor's own client sends", async (protocol) => {
  const { model, server } = await rig(protocol, ["ok"]);
  await model.ask("go");
  const [{ headers, body }] = server.requests;
  let theirs: Headers;
  const fetch = async (_url, init) => {
    theirs = new Headers(init.headers);
    return new Response("");
  };
  await CREATE[protocol]({ apiKey: "scripted-model-key", baseURL: server.url, fetch }, body);
  // Anthropic takes the key in either of two headers. The scripted model has checked ours.
  const needed = [...theirs].filter(([name]) => !/^(x-stainless-|user-agent|authorization)/.test(name));
  expect(needed.length).toBeGreaterThan(1);
  expect(headers).toMatchObject(Object.fromEntries(needed));
});

/** A server that sends `start`, and then does `finish`. */
async function serve(finish, start: string | Buffer = ": hello\n\ndata: 1\n\ndata: [DONE]\n\n", headers = {}) {
  const sockets = [];
  const server = createServer(async (request, response) => {
    await json(request);
    response.writeHead(200, { "content-type": "text/event-stream", ...headers }).write(start);
    finish(response);
  }).on("connection", (socket) => sockets.push(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const OPENAI_BASE_URL = `http://127.0.0.1:${server.address().port}`;
  const endpoint = endpointOf({ provider: "openai", name: "m" }, { OPENAI_BASE_URL });
  async function ask(signal = new AbortController().signal) {
    const events = [];
    for await (const event of eventsOf(endpoint, { headers: {}, body: "{}", signal }, () => {})) events.push(event);
    return events;
  }
  return { ask, sockets };
}

test("a connection is used again, and an earlier request's abort does not end it", async () => {
  const earlier = new AbortController();
  let answered = 0;
  const { ask, sockets } = await serve((response) => {
    if (answered++ > 0) earlier.abort();
    response.end();
  });
  await ask(earlier.signal);
  await new Promise(setImmediate);
  expect([await ask(), sockets.length, sockets[0].destroyed]).toEqual([[1], 1, false]);
});

test("a stream is over at [DONE], though its server never ends it", async () => {
  const { ask, sockets } = await serve(() => {});
  expect(await ask()).toEqual([1]);
  await waitFor("the connection to be closed", () => sockets[0].destroyed);
});

test("a gateway is told not to compress the stream", async () => {
  const { model, server } = await rig("anthropic", ["ok"]);
  await model.ask("go");
  expect(server.requests[0].headers["accept-encoding"]).toBe("identity");
});

test("a server that takes the connection and never shakes hands is given up", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const server = createTcpServer((socket) => socket.once("data", () => vi.advanceTimersByTime(10_000)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const OPENAI_BASE_URL = `https://127.0.0.1:${server.address().port}`;
  const endpoint = endpointOf({ provider: "openai", name: "m" }, { OPENAI_BASE_URL });
  const posting = post(endpoint, { headers: {}, body: "{}", signal: new AbortController().signal });
  await expect(posting).rejects.toMatchObject({ code: "CONNECT_TIMEOUT" });
});

test("a reply without end is given up", async () => {
  const { ask } = await serve(() => {}, `: ${"again ".repeat(1000)}\n`.repeat(12_000));
  await expect(ask()).rejects.toMatchObject({ code: "model_rejected", message: expect.stringContaining("64 MiB") });
});

test("a reply is asked for uncompressed, and read if it is gzipped all the same", async () => {
  let accepted: string;
  const finish = (response) => {
    accepted = response.req.headers["accept-encoding"];
  };
  const { ask, sockets } = await serve(finish, gzipSync("data: 1\n\ndata: [DONE]\n\n"), { "content-encoding": "gzip" });
  expect([await ask(), accepted]).toEqual([[1], "identity"]);
  await waitFor("the connection to be closed", () => sockets[0].destroyed);
});
