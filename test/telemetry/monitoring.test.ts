import { once } from "node:events";
import { createServer } from "node:http";
import { expect, test, vi } from "vitest";
import { createClient } from "../../src/client/index.js";
import { readManifest } from "../../src/config/manifest.js";
import { startTraces } from "../../src/telemetry/traces.js";
import { read, sh, UNTIL_RELEASED } from "../e2e/support.js";
import { outcomeOf } from "../server/plane.js";
import { afterThisTest, processesIn, startTestStack, testPort, waitFor } from "../support/index.js";

const statusOf = async (url: string, token?: string) =>
  (await fetch(url, { headers: token ? { authorization: `Bearer ${token}` } : {} })).status;

async function metricsOf({ url, token }): Promise<Record<string, number>> {
  const text = await (await fetch(`${url}/metrics`, { headers: { authorization: `Bearer ${token}` } })).text();
  const samples = text.split("\n").filter((line) => line && !line.startsWith("#"));
  return Object.fromEntries(
    samples.map((line) => [line.split(" ")[0].replace("holdfast_", ""), Number(line.split(" ")[1])]),
  );
}

async function startCollector() {
  const bodies: string[] = [];
  const server = createServer(async (request, response) => {
    bodies.push(`${request.url} ${Buffer.concat(await request.toArray())}`);
    response.end();
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  afterThisTest(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, bodies };
}

test("metrics count a recovery, an unknown outcome and their cost; probes follow what each process depends on", async () => {
  const probes = `http://127.0.0.1:${await testPort()}`;
  const collector = await startCollector();
  const stack = await startTestStack({
    script: [{ calls: [sh(UNTIL_RELEASED)] }, "Done."],
    workerEnv: { HOLDFAST_PROBE_URL: probes, OTEL_EXPORTER_OTLP_ENDPOINT: collector.url, OTEL_SDK_DISABLED: "true" },
  });
  const { id } = await stack.submit("Work", { model: "anthropic:claude-sonnet-4-5" });
  const [offer] = await stack.waitForApprovals(id);
  const waiting = await waitFor("the turn to be counted", async () => {
    const metrics = await metricsOf(stack);
    return metrics.turn_duration_seconds_count === 1 && metrics;
  });
  expect(waiting).toMatchObject({
    approvals_waiting: 1,
    runnable_executions: 0,
    recoveries_total: 0,
    'workers{state="live"}': 1,
  });
  expect(waiting.oldest_waiting_approval_seconds).toBeGreaterThan(0);
  expect(waiting.oldest_waiting_approval_seconds).toBeLessThanOrEqual(
    (Date.now() - Date.parse(offer.created_at)) / 1000,
  );

  await stack.decide(offer);
  await waitFor("the command to start", () => read(stack, "log"));
  await stack.worker.kill();
  for (const { pid, command } of processesIn(stack.root))
    if (command.includes("supervisor")) process.kill(pid, "SIGKILL");
  await stack.worker.start();
  const [unknown] = await stack.waitForApprovals(id);
  expect((await metricsOf(stack)).unknown_outcomes_waiting).toBe(1);
  await stack.decide(unknown, "skip");
  const { usage } = await stack.waitForPhase(id, "COMPLETED");
  const ended = await waitFor("the last turn to be counted", async () => {
    const metrics = await metricsOf(stack);
    return metrics['turn_duration_seconds_bucket{le="3600"}'] === 3 && metrics;
  });
  expect(ended).toMatchObject({
    recoveries_total: 1,
    unknown_outcomes_total: 1,
    oldest_waiting_approval_seconds: 0,
    model_cost_usd_total: expect.closeTo(usage.cost_usd, 8),
    'model_tokens_total{type="input"}': usage.input_tokens,
  });
  expect(usage.cost_usd).toBeGreaterThan(0);

  const { token } = await stack.client.tokens.create({ name: "admin-1", role: "admin", org_id: "org_other" });
  expect([await statusOf(`${stack.url}/metrics`), await statusOf(`${stack.url}/metrics`, token)]).toEqual([401, 403]);
  expect(await outcomeOf(createClient({ url: stack.url, token }).workers.list())).toBe("forbidden");

  const answers = () =>
    Promise.all([stack.url, probes].flatMap((url) => ["readyz", "livez"].map((path) => statusOf(`${url}/${path}`))));
  await waitFor("both to be ready", async () => `${await answers()}` === "200,200,200,200");
  await stack.temporal.kill();
  await waitFor("both to be alive and not ready", async () => `${await answers()}` === "503,200,503,200");
  expect(collector.bodies).toEqual([]);
});

test("a turn is a trace by the GenAI conventions with no content in it, and the fleet's manifests can be searched", async () => {
  const collector = await startCollector();
  const stack = await startTestStack({
    script: [
      { text: "confidential", calls: [sh("echo confidential")] },
      { error: { status: 400, message: "confidential" } },
    ],
    workerEnv: {
      OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
      OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
      OTEL_BSP_SCHEDULE_DELAY: "50",
    },
  });
  const request = { model: "anthropic:claude-sonnet-4-5", agent: { policy: { default: "allow" } } };
  const { id, session_id } = await stack.submit("confidential", request);
  const { tool_calls } = await stack.waitForPhase(id, "FAILED");
  await waitFor("the turn's span", () => collector.bodies.join().includes("invoke_agent"));

  const spans = collector.bodies
    .flatMap((body) => JSON.parse(body.replace("/v1/traces ", "")).resourceSpans[0].scopeSpans[0].spans)
    .map((span) => ({
      ...span,
      ...Object.fromEntries(span.attributes.map(({ key, value }) => [key, Object.values(value)[0]])),
    }));
  const turn = spans.at(-1);
  const child = { traceId: turn.traceId, parentSpanId: turn.spanId, "gen_ai.conversation.id": session_id };
  const chat = {
    ...child,
    name: "chat claude-sonnet-4-5",
    "gen_ai.operation.name": "chat",
    "gen_ai.provider.name": "anthropic",
  };
  expect(spans).toMatchObject([
    { ...chat, "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 20 },
    { ...child, name: "execute_tool execute", "gen_ai.tool.call.id": tool_calls[0].id },
    { ...chat, "error.type": "model_rejected" },
    {
      name: "invoke_agent",
      "holdfast.execution.id": id,
      "gen_ai.usage.input_tokens": 100,
      "error.type": "model_rejected",
    },
  ]);
  expect(collector.bodies.join()).not.toContain("confidential");

  const { name, version } = readManifest().packages[0];
  const found = async (wanted: string) =>
    JSON.parse((await stack.cli(["manifest", "--fleet", wanted, "--json"])).stdout).items;
  expect(await found(`${name}@${version}`)).toMatchObject([{ state: "live", manifest: readManifest() }]);
  expect(await found(`${name}@0.0.0-none`)).toEqual([]);
  expect((await stack.cli(["manifest", "--fleet", name.toUpperCase()])).stdout).toContain(version);
  expect((await stack.cli(["manifest", "--fleet", `${name}@^${version}`])).code).toBe(2);
});

test("spans go out as protobuf by default, and those that are left when the worker stops are sent", async () => {
  const collector = await startCollector();
  vi.stubEnv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", `${collector.url}/spans`);
  vi.stubEnv("OTEL_SERVICE_NAME", "agents");
  afterThisTest(() => vi.unstubAllEnvs());
  const traces = startTraces({ json: false, version: "1.0.0" });
  await traces.around({ kind: "tool_run", tool: "grep", callId: "call_1" }, async () => {});
  await traces.close();
  expect(collector.bodies).toEqual([expect.stringMatching(/^\/spans \n.*agents.*execute_tool grep/s)]);
});
