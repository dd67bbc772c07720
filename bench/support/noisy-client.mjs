// A client that misbehaves in the way that its first argument names, until it is killed. It ignores Retry-After.
import { randomUUID } from "node:crypto";
import { request } from "node:http";

const { HOLDFAST_URL: url, HOLDFAST_TOKEN: token } = process.env;
const [kind, executionId] = process.argv.slice(2);

/** Resolves when the exchange is over, however it ends. */
const send = (path, { bearer = token, body, reads = true } = {}) =>
  new Promise((resolve) => {
    const headers = { authorization: `Bearer ${bearer}`, "content-type": "application/json" };
    request(`${url}${path}`, { method: body ? "POST" : "GET", headers }, (reply) => reads && reply.resume())
      .on("error", () => {})
      .on("close", resolve)
      .end(body);
  });

const millionKeys = () => Buffer.from(`{${Array.from({ length: 1e6 }, (_, key) => `"k${key}":1`)}}`);
const body = kind === "body" && millionKeys();

const [connections, misbehave] = {
  body: [1, () => send("/v1/executions", { body })],
  streams: [20, () => send(`/v1/executions/${executionId}/events`, { reads: false })],
  flood: [8, () => send("/v1/executions")],
  guess: [8, () => send("/v1/executions", { bearer: randomUUID() })],
}[kind];

setInterval(() => {}, 60_000);
console.log("started");
await Promise.all(
  Array.from({ length: connections }, async () => {
    for (;;) await misbehave();
  }),
);
