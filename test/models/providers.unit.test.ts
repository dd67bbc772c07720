// Each provider, from its variables to the request that it sends.
import { generateKeyPairSync, verify } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { HumanMessage } from "@langchain/core/messages";
import { expect, test, vi } from "vitest";
import { pickLaunchEnvironment, pickProviderEnvironment, providerSecrets } from "../../src/domain/environment.js";
import { resolveEndpoint } from "../../src/models/endpoint.js";
import { parseModel, resolveModel } from "../../src/models/spec.js";
import { tempDir } from "../support/temp-dir.js";
import { chat, chatCall, messagesStream, RESULT, refusal, responsesStream, serve, toolBlock } from "./rig.js";

/** One message in AWS's event stream encoding. */
function awsEvent(type, payload) {
  const header = (name, value) =>
    Buffer.from([name.length, ...Buffer.from(name), 7, 0, value.length, ...Buffer.from(value)]);
  const word = (value) => Buffer.from(value.toString(16).padStart(8, "0"), "hex");
  const checked = (...parts) => Buffer.concat([...parts, word(crc32(Buffer.concat(parts)))]);
  const headers = Buffer.concat([header(":message-type", "event"), header(":event-type", type)]);
  const body = Buffer.from(JSON.stringify(payload));
  return checked(checked(word(16 + headers.length + body.length), word(headers.length)), headers, body);
}

const LS = '{"command":"ls"}';

function answerByPath({ url }) {
  if (url.includes("/chat/")) return chat([{ tool_calls: [chatCall("a", LS)] }]);
  if (url.includes("/responses"))
    return responsesStream([{ type: "function_call", call_id: "a", name: "execute", arguments: LS }]);
  if (url.includes(":streamGenerateContent")) {
    const parts = [{ functionCall: { name: "execute", args: { command: "ls" } } }];
    return [{ candidates: [{ content: { parts }, finishReason: "STOP" }] }];
  }
  if (!url.endsWith("/converse-stream")) return messagesStream([toolBlock("a", "ls")]);
  const events = [
    awsEvent("contentBlockDelta", { contentBlockIndex: 0, delta: { reasoningContent: { text: "A note." } } }),
    awsEvent("contentBlockDelta", { contentBlockIndex: 0, delta: { reasoningContent: { signature: "sig" } } }),
    awsEvent("contentBlockStop", { contentBlockIndex: 0 }),
    awsEvent("contentBlockStart", { contentBlockIndex: 1, start: { toolUse: { toolUseId: "a", name: "execute" } } }),
    awsEvent("contentBlockDelta", { contentBlockIndex: 1, delta: { toolUse: { input: LS } } }),
    awsEvent("contentBlockStop", { contentBlockIndex: 1 }),
    awsEvent("messageStop", { stopReason: "tool_use" }),
  ];
  return { body: Buffer.concat(events) };
}

const bearer = { authorization: "Bearer k" };
const AWS = { AWS_ACCESS_KEY_ID: "AKID", AWS_SECRET_ACCESS_KEY: "s", AWS_SESSION_TOKEN: "t", AWS_REGION: "eu-west-1" };
const VERTEX = { GOOGLE_CLOUD_PROJECT: "p", CLOUDSDK_AUTH_ACCESS_TOKEN: "k" };
const PROJECT = "/v1/projects/p/locations/global/publishers";

test.each([
  [
    "anthropic:m",
    { ANTHROPIC_API_KEY: "k", ANTHROPIC_WORKSPACE_ID: "w\r" },
    "/v1/messages",
    { "x-api-key": "k", "anthropic-workspace-id": "w" },
  ],
  ["anthropic:m", { ANTHROPIC_AUTH_TOKEN: "k" }, "/v1/messages", bearer],
  [
    "anthropic:claude-sonnet-5-5",
    { ANTHROPIC_CUSTOM_HEADERS: "Anthropic-Workspace-Id: w\r\nanthropic-beta: b:c" },
    "/v1/messages",
    { "anthropic-workspace-id": "w", "anthropic-beta": expect.stringMatching(/^thinking.*,b:c$/) },
  ],
  [
    "openai:gpt-6.1-sol",
    { OPENAI_API_KEY: "k", OPENAI_ORG_ID: "o" },
    "/responses",
    { ...bearer, "openai-organization": "o" },
  ],
  ["openai:gpt-5.6-terra", {}, "/responses", {}],
  ["openai:gpt-5.3-codex", {}, "/responses", {}],
  ["openai:gpt-5.5", {}, "/chat/completions", {}],
  ["openai:gpt-oss:20b", {}, "/chat/completions", {}],
  ["openrouter:a/m", { OPENROUTER_API_KEY: "k" }, "/chat/completions", bearer],
  ["gemini:m", { GOOGLE_API_KEY: "k" }, "/v1beta/models/m:streamGenerateContent?alt=sse", { "x-goog-api-key": "k" }],
  ["azure:m", { AZURE_OPENAI_API_KEY: "k" }, "/openai/v1/responses", { "api-key": "k" }],
  ["bedrock:m", { AWS_BEARER_TOKEN_BEDROCK: "k" }, "/model/m/converse-stream", bearer],
  [
    "bedrock:m",
    AWS,
    "/model/m/converse-stream",
    { authorization: expect.stringMatching(/AKID\/\d+\/eu-west-1\/bedrock/), "x-amz-security-token": "t" },
  ],
  ["vertex:gemini-x", VERTEX, `${PROJECT}/google/models/gemini-x:streamGenerateContent?alt=sse`, bearer],
  ["vertex:claude-x@1", VERTEX, `${PROJECT}/anthropic/models/claude-x@1:streamRawPredict`, bearer],
  ["ollama:qwen3:32b", {}, "/v1/chat/completions", {}],
])("%s with %j makes a call and takes its result at %s", async (id, providers, url, headers) => {
  const { step, requests } = await serve(answerByPath);
  for (const name of ["AWS_BEARER_TOKEN_BEDROCK", "GOOGLE_GENERATIVE_AI_API_KEY"]) vi.stubEnv(name, "stray");
  expect((await step(id, { providers })).reply.tool_calls).toMatchObject([
    { name: "execute", args: { command: "ls" } },
  ]);
  await step(id, { providers });
  expect(requests).toMatchObject([{ url, headers }, { url }]);
  expect(JSON.stringify(requests[1].body)).toContain(JSON.stringify(RESULT));
  expect(JSON.stringify(requests)).not.toContain("stray");
});

test("Claude on Bedrock is asked for its notes and a cache, and gets its reasoning back", async () => {
  const { step, requests } = await serve(answerByPath);
  const ask = () => step("bedrock:global.anthropic.claude-sonnet-5-5", { providers: AWS, effort: "low" });
  expect((await ask()).texts).toEqual(["A note."]);
  await ask();
  const { messages, inferenceConfig, additionalModelRequestFields: fields } = requests[1].body;
  expect([inferenceConfig.maxTokens, fields.thinking.display, fields.output_config.effort]).toEqual([
    128_000,
    "updates",
    "low",
  ]);
  expect(messages[1].content[0].reasoningContent.reasoningText).toEqual({ text: "A note.", signature: "sig" });
  expect(messages[2].content.at(-1)).toHaveProperty("cachePoint");
});

test("a service account signs its own token for Vertex, and a missing file is named", async () => {
  const { privateKey, publicKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const file = join(await tempDir(), "key.json");
  const providers = { GOOGLE_CLOUD_PROJECT: "p", GOOGLE_APPLICATION_CREDENTIALS: file };
  const { step, requests } = await serve(answerByPath);
  await expect(step("vertex:gemini-x", { providers })).rejects.toThrow(`${file} holds no credentials`);
  const private_key = privateKey.export({ type: "pkcs8", format: "pem" });
  writeFileSync(file, JSON.stringify({ type: "service_account", client_email: "agent@p.test", private_key }));
  await step("vertex:gemini-x", { providers });
  const [, signed, signature] = /^Bearer (.*)\.(.*)$/.exec(requests[0].headers.authorization);
  expect(verify("sha256", Buffer.from(signed), publicKey, Buffer.from(signature, "base64url"))).toBe(true);
});

test("a provider in config.yaml gets its key, its headers and the query of its address", async () => {
  const { url, step, requests } = await serve(answerByPath);
  const base_url = `${url}/llm/v1/chat/completions?api-version=1`;
  const config = { providers: { Corp: { protocol: "chat", base_url, key_env: "CORP", headers: { "X-Team": "a" } } } };
  await expect(step("corp:m", { config })).rejects.toThrow("needs a key; set CORP.");
  await step("corp:m", { config, providers: { CORP: "k" } });
  expect(requests).toMatchObject([
    { url: "/llm/v1/chat/completions?api-version=1", headers: { ...bearer, "x-team": "a" } },
  ]);
});

test.each([
  ["alias", "/chat/", refusal({ message: "Function tools are not supported here. Use /v1/responses." }), "/responses"],
  ["gpt-6.1-sol", "/responses", refusal({ message: "Not found" }, 404), "/chat/completions"],
])("a gateway that refuses %s at %s is asked in the other protocol from then on", async (name, path, answer, other) => {
  const { url, connect, requests } = await serve((request) =>
    request.url.includes(path) ? answer : answerByPath(request),
  );
  const { model } = await connect(`openai:${name}`, { proxy: { endpoint: url, executionId: "aex_1" } });
  for (const text of ["one", "two"]) await model.ask(text);
  expect(requests.map((request) => request.url)).toEqual([expect.stringContaining(path), `/v1${other}`, `/v1${other}`]);
});

test.each([
  ["anthropic:claude-sonnet-5-5", { max_tokens: 999, output_config: { effort: "low" } }],
  ["openai:gpt-6.1-sol", { max_output_tokens: 999, reasoning: { effort: "low" } }],
  ["openai:gpt-5.5", { max_completion_tokens: 999, reasoning_effort: "low" }],
  ["ollama:qwen3", { max_tokens: 999, reasoning_effort: "low" }],
  ["gemini:gemini-3.8-flash", { generationConfig: { maxOutputTokens: 999, thinkingConfig: { thinkingLevel: "low" } } }],
])("the settings of %s are sent in its own fields, and the agent's effort comes first", async (id, body) => {
  const { connect, requests } = await serve(answerByPath);
  const config = { models: { [id.toUpperCase()]: { context_window: 5000, max_output_tokens: 999, effort: "high" } } };
  const { model } = await connect(id, { config, effort: "low" });
  await model.reply([new HumanMessage("go")]);
  expect([model.windowTokens, requests[0].body]).toMatchObject([5000, body]);
});

test.each([
  ["anthropic:m", { ANTHROPIC_BASE_URL: "https://a.test/x/v1/" }, "https://a.test/x/v1"],
  [
    "azure:m",
    { AZURE_OPENAI_ENDPOINT: "https://r.test/openai/deployments/d?api-version=1" },
    "https://r.test/openai/v1",
  ],
  ["ollama:m", {}, "http://127.0.0.1:11434/v1"],
  ["ollama:m", { OLLAMA_HOST: "0.0.0.0" }, "http://127.0.0.1:11434/v1"],
  ["ollama:m", { OLLAMA_HOST: ":8000" }, "http://127.0.0.1:8000/v1"],
  ["ollama:m", { OLLAMA_HOST: "gpu.test" }, "http://gpu.test:11434/v1"],
  ["bedrock:m", AWS, "https://bedrock-runtime.eu-west-1.amazonaws.com"],
  [
    "vertex:m",
    { ...VERTEX, GOOGLE_CLOUD_LOCATION: "us-east5" },
    "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5/publishers/google",
  ],
])("the address of %s with %j reads as %s", (id, providers, baseUrl) => {
  expect(resolveEndpoint(parseModel(id), { providers })).toMatchObject({ baseUrl, search: "" });
});

test("a region cannot name another host", () => {
  const providers = { ...AWS, AWS_REGION: "x.test/" };
  expect(() => resolveEndpoint(parseModel("bedrock:m"), { providers })).toThrow("AWS_REGION may hold only");
});

test("cloud credentials count only for a run that names their provider, and are never mixed with the worker's", () => {
  const worker = { ANTHROPIC_API_KEY: "worker", ...AWS };
  const launch = { AWS_REGION: "us-east-2", ANTHROPIC_WORKSPACE_ID: "w", HTTPS_PROXY: "http://caller.test" };
  expect(pickProviderEnvironment({ ...launch, ...AWS }, worker)).toEqual({ ANTHROPIC_API_KEY: "worker" });
  expect(pickProviderEnvironment(launch, worker, { models: ["bedrock:m"] })).toEqual(worker);
  const aimed = { AWS_ENDPOINT_URL_BEDROCK_RUNTIME: "http://caller.test" };
  expect(pickProviderEnvironment(aimed, worker, { models: ["Bedrock:m"] })).toEqual(aimed);
});

test("a key that chooses the default model goes to the region and address that are set beside it", () => {
  const address = (launch, worker = {}) => {
    const providers = pickProviderEnvironment(launch, worker);
    return resolveEndpoint(resolveModel({ providers }), { providers }).baseUrl;
  };
  const own = { AWS_BEARER_TOKEN_BEDROCK: "k", AWS_REGION: "eu-west-1" };
  const aimed = { AWS_ENDPOINT_URL_BEDROCK_RUNTIME: "http://caller.test" };
  expect(address(own)).toBe("https://bedrock-runtime.eu-west-1.amazonaws.com");
  expect(address({ ...own, ...aimed })).toBe("http://caller.test");
  expect(address(aimed, own)).toBe("https://bedrock-runtime.eu-west-1.amazonaws.com");
});

test("a provider that is defined as chat is asked over Responses when it says so", async () => {
  const { step, requests } = await serve((request) =>
    request.url.includes("/chat/") ? refusal({ message: "To use tools, use /v1/responses." }) : answerByPath(request),
  );
  await step("local:gpt-6.1-sol");
  expect(requests.map(({ url }) => url)).toEqual(["/chat/completions", "/responses"]);
});

test.each([
  "max_tokens: 32000 > 8192, which is the maximum allowed",
  "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
  "The maximum context length is 32768 tokens. However, you requested 32000 output tokens",
])("another vendor's model over Messages gets room to think, and less after %j", async (message) => {
  const { step, requests } = await serve((request) =>
    request.body.max_tokens > 8192 ? refusal({ message }) : answerByPath(request),
  );
  await step("messages:m");
  expect(requests.map(({ body }) => body.max_tokens)).toEqual([32_000, 8192]);
});

test("a model in Ollama has neither the price nor the window of a hosted one of its name", async () => {
  const { connect } = await serve(answerByPath);
  const { model, usages } = await connect("ollama:deepseek-r1:8b");
  await model.ask("go");
  expect([model.windowTokens, usages[0].costUsd]).toEqual([undefined, undefined]);
});

test("every key and secret header is forwarded and masked, and no other setting is masked", () => {
  const headers = {
    Authorization: "Bearer secret-1",
    "X-Team": "platform-team",
    "X-Pass": "secret-2-0123456789abcdef",
  };
  const config = { providers: { corp: { protocol: "chat", base_url: "https://a.test", key_env: "CORP", headers } } };
  const shell = {
    ...{
      CORP: "secret-3",
      AWS_SECRET_ACCESS_KEY: "secret-4",
      AWS_SESSION_TOKEN: "secret-5",
      CURSOR_API_KEY: "secret-6",
    },
    ...{
      ANTHROPIC_CUSTOM_HEADERS: "cf-aig-authorization: secret-7",
      AWS_REGION: "eu-west-1",
      OTHER_API_KEY: "not-ours",
    },
  };
  const secrets = Object.values(providerSecrets(pickLaunchEnvironment(shell, config), config));
  expect(secrets.map((value) => value.slice(0, 8)).sort()).toEqual([1, 2, 3, 4, 5, 6, 7].map((n) => `secret-${n}`));
});
