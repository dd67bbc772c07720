import { awaitAllCallbacks } from "@langchain/core/callbacks/promises";
import { HumanMessage } from "@langchain/core/messages";
import { createAgent, FakeToolCallingModel, tool } from "langchain";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { withoutTracing } from "../../src/harness/deep-agent/tracing.js";
import { openModel } from "../../src/models/model.js";
import { startScriptedModel } from "../../src/testing/scripted-model/server.js";
import { BUILT_IN_PRICES, confineRequests, PROTOCOLS, rig } from "./rig.js";

test.each(PROTOCOLS)(
  "over %s, nothing in the process's environment moves a request or rides on it",
  async (protocol) => {
    for (const name of [
      "ANTHROPIC_API_URL",
      "ANTHROPIC_BASE_URL",
      "OPENAI_API_BASE",
      "OPENAI_BASE_URL",
      "LANGSMITH_GATEWAY",
    ]) {
      vi.stubEnv(name, "https://stray.invalid");
    }
    for (const name of [
      "ANTHROPIC_API_KEY",
      "ANTHROPIC_AUTH_TOKEN",
      "OPENAI_API_KEY",
      "OPENAI_ORG_ID",
      "OPENAI_ORGANIZATION",
      "OPENAI_PROJECT_ID",
    ]) {
      vi.stubEnv(name, "stray");
    }
    for (const name of ["ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS"]) vi.stubEnv(name, "x-extra: stray");
    const { model, server, asked } = await rig(protocol, ["ok"]);
    await model.ask("go");
    expect(asked).toEqual([new URL(server.url).host]);
    expect(server.requests).toHaveLength(1);
    expect(JSON.stringify(server.requests)).not.toContain("stray");
  },
);

test("an agent's run is not traced, although the environment asks for it", async () => {
  const { server } = await rig("anthropic", []);
  const model = new FakeToolCallingModel({ toolCalls: [[{ id: "a", name: "look", args: {} }], []] });
  vi.stubEnv("LANGSMITH_TRACING", "true");
  vi.stubEnv("LANGSMITH_ENDPOINT", `${server.url}/traces`);
  const tracers = [];
  const look = tool(
    (_args, { callbacks }) =>
      String(tracers.push(callbacks?.handlers.some(({ name }) => name === "langchain_tracer") ?? false)),
    {
      name: "look",
      schema: z.object({}),
    },
  );
  const asked = confineRequests();
  await withoutTracing(() => createAgent({ model, tools: [look] }).invoke({ messages: "go" }));
  await awaitAllCallbacks();
  expect(tracers).toEqual([false]);
  expect(asked).toEqual([]);
});

test("a local server is called with no key at all", async () => {
  const providers = { OPENAI_API_KEY: undefined, HOLDFAST_MODEL: "openai:qwen3-codex:32b" };
  const { model, server, usages } = await rig("openai-chat", ["ok"], { providers, serverOptions: { apiKey: null } });
  await model.ask("go");
  expect(server.requests).toMatchObject([{ protocol: "openai-chat", model: "qwen3-codex:32b" }]);
  expect(server.requests[0].headers).not.toHaveProperty("authorization");
  expect(usages).toMatchObject([{ inputTokens: 100, costUsd: undefined }]);
});

test.each(["anthropic", "openai"])(
  "through a gateway, a request to %s names its execution and carries no key",
  async (provider) => {
    const gateway = await startScriptedModel(["ok"], { apiKey: null });
    onTestFinished(() => gateway.close());
    confineRequests();
    const model = await openModel({
      spec: { provider, name: "m" },
      providers: { ANTHROPIC_API_KEY: "secret", OPENAI_API_KEY: "secret", OPENAI_BASE_URL: "https://stray.invalid" },
      prices: BUILT_IN_PRICES,
      signal: new AbortController().signal,
      proxy: { endpoint: `${gateway.url}/`, executionId: "aex_1" },
      hooks: { onUsage() {} },
    });
    await model.reply([new HumanMessage("go")]);
    expect(gateway.requests[0].headers["x-holdfast-execution-id"]).toBe("aex_1");
    expect(JSON.stringify(gateway.requests)).not.toContain("secret");
  },
);
