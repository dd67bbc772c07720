import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, createSecureServer } from "node:http2";
import { expect, test } from "vitest";
import { startScriptedModel } from "../../src/testing/scripted-model/server.js";
import { makeCertificate } from "../support/certificate.js";
import { afterThisTest, startTemporal, startTestStack } from "../support/index.js";

const NO_KEYS = { ANTHROPIC_API_KEY: "", ANTHROPIC_BASE_URL: "" };

/** Stands before a plain Temporal server as Temporal Cloud's edge would, and notes the credentials that it sees. */
async function secured(address: string) {
  const { cert, key } = makeCertificate();
  const pem = { cert: readFileSync(cert), key: readFileSync(key), ca: readFileSync(cert) };
  const upstream = connect(`http://${address}`).on("error", () => {});
  const credentials = new Set<string | undefined>();
  const edge = createSecureServer({ ...pem, requestCert: true }).listen(0, "127.0.0.1");
  edge.on("stream", (stream, headers) => {
    credentials.add(headers.authorization);
    const request = upstream.request({ ...headers, ":scheme": "http" });
    let trailers = {};
    stream.on("wantTrailers", () => stream.sendTrailers(trailers)).on("close", () => request.close(8));
    request.on("trailers", (sent) => (trailers = sent));
    request.on("response", (reply) => {
      if (stream.destroyed) return;
      const endStream = "grpc-status" in reply;
      stream.respond(reply, { endStream, waitForTrailers: !endStream });
      if (!endStream) request.pipe(stream);
    });
    for (const each of [stream, request]) each.on("error", () => {});
    stream.pipe(request);
  });
  afterThisTest(() => [edge.close(), upstream.destroy()]);
  await once(edge, "listening");
  const environment = {
    TEMPORAL_ADDRESS: `127.0.0.1:${edge.address().port}`,
    TEMPORAL_API_KEY: "temporal-key",
    TEMPORAL_TLS_SERVER_NAME: "localhost",
    TEMPORAL_TLS_SERVER_CA_CERT_PATH: cert,
    TEMPORAL_TLS_CLIENT_CERT_PATH: cert,
    TEMPORAL_TLS_CLIENT_KEY_PATH: key,
  };
  return { environment, credentials };
}

test("in cloud mode every model request goes to the gateway without a key, and Temporal is reached by mutual TLS", async () => {
  const call = (name, args) => ({ calls: [{ name, args }] });
  const replies = [
    call("task", { description: "inner", subagent_type: "general-purpose" }),
    { ...call("ls", {}), usage: { inputTokens: 990_000 } },
    call("submit_result", { result: { count: 3 } }),
    "Done.",
  ];
  const kindOf = ({ tools, task }) => (tools.length === 0 ? "summary" : task === "inner" ? "sub-agent" : "main");
  const gateway = await startScriptedModel(
    (request) => (kindOf(request) === "main" ? replies.shift() : "Some words. ".repeat(500)),
    { apiKey: null },
  );
  afterThisTest(gateway.close);
  const temporal = await startTemporal();
  const edge = await secured(temporal.address);
  const env = { ...NO_KEYS, ...edge.environment, HOLDFAST_MODE: "cloud", HOLDFAST_PROXY_ENDPOINT: gateway.url };
  const stack = await startTestStack({ temporal, env });

  // Not even a key and an address that the submitter sends along are used.
  const { id } = await stack.submit("Count", {
    environment: stack.model.environment(),
    output_schema: { type: "object", properties: { count: { type: "integer" } } },
  });
  expect(await stack.waitForPhase(id, "COMPLETED")).toMatchObject({ output: { count: 3 } });
  expect(gateway.requests.map(kindOf)).toEqual(["main", "sub-agent", "main", "summary", "main", "main"]);
  for (const { headers } of gateway.requests) {
    expect([headers["x-holdfast-execution-id"], headers["x-api-key"], headers.authorization]).toEqual([
      id,
      undefined,
      undefined,
    ]);
  }
  expect([stack.model.requests, stack.model.refusals, gateway.refusals]).toEqual([[], [], []]);
  expect([...edge.credentials]).toEqual(["Bearer temporal-key"]);
});
