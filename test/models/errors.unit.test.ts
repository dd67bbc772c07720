import { describe, expect, test, vi } from "vitest";
import { parseRetryAfter } from "../../src/models/errors.js";
import { computeRetryDelay, DEFAULT_RETRY_POLICY } from "../../src/models/retry.js";
import { PROTOCOLS, rig } from "./rig.js";

const atFirst = (reply) => [({ attempt }) => (attempt === 0 ? reply : "recovered")];
const failureOf = (model) =>
  model.ask("go").then(
    () => expect.unreachable(),
    (error) => error,
  );
const until = (condition) => vi.waitUntil(condition, { timeout: 60_000, interval: 10 });

describe.each(PROTOCOLS)("over %s", (protocol) => {
  test("a 429 waits as long as it is told to, visibly, and goes on", async () => {
    const limited = { error: { status: 429, message: "Slow down.", headers: { "retry-after": "0.05" } } };
    const { model, retries, usages } = await rig(protocol, atFirst(limited));
    expect((await model.ask("go")).text).toBe("recovered");
    expect(retries).toEqual([{ reason: expect.stringMatching(/answered 429 \(Slow down\)$/), waitMs: 50 }]);
    expect(usages).toHaveLength(1);
  });

  test("a 401 fails at once, names the key to check and does not show it", async () => {
    const { model, server } = await rig(protocol, [{ error: { status: 401, message: "Bad key scripted-model-key." } }]);
    const variable = protocol === "anthropic" ? "ANTHROPIC_API_KEY" : "OPENAI_API_KEY";
    expect(await failureOf(model)).toMatchObject({
      code: "model_auth",
      message: expect.stringContaining(`(Bad key [key]); check ${variable}.`),
    });
    expect(server.requests).toHaveLength(1);
  });

  test.each(["break", "truncate", "error"])(
    "a stream that ends in %s is asked for again, and none of it is kept",
    async (fault) => {
      const { model, retries, texts } = await rig(
        protocol,
        atFirst({ text: "Half", calls: [{ name: "execute", args: { command: "rm x" } }], fault }),
      );
      const reply = await model.ask("go");
      expect(reply).toMatchObject({ content: "recovered", tool_calls: [] });
      expect(retries).toHaveLength(1);
      expect(texts.join("")).toMatch(/recovered$/);
    },
  );

  test("a stream that stalls is given up", async () => {
    const { model } = await rig(protocol, [{ text: "Half", fault: "hang" }], {
      retry: { stallMs: 100, maxAttempts: 2 },
    });
    expect(await failureOf(model)).toMatchObject({
      code: "model_unavailable",
      message: expect.stringContaining("2 attempts: nothing came for 0.1 s"),
    });
  });

  test.each([
    [{ status: 529 }, "model_unavailable", 10, /after 10 attempts/],
    [{ status: 429, headers: { "retry-after": "86400" } }, "model_unavailable", 1, /try again in 86400 s/],
    [{ status: 400, message: "Your credit balance is too low." }, "model_rejected", 1, /check the credit/],
    [{ status: 429, headers: { "x-should-retry": "false" } }, "model_unavailable", 1, /try again later/],
    [{ status: 400, headers: { "x-should-retry": "true" } }, "model_unavailable", 10, /after 10 attempts/],
    [{ status: 400, message: "Invalid `signature` in `thinking` block" }, "model_rejected", 2, /start a new session/],
    [{ status: 402 }, "model_rejected", 1, /credit/],
    [{ status: 404, message: "No such model." }, "model_rejected", 1, /\(No such model\); check the model name/],
    [{ status: 400, message: "Bad tool." }, "model_rejected", 1, /\(Bad tool\); /],
    [{ status: 307, headers: { location: "/moved/v1/messages" } }, "model_rejected", 1, /redirects are not followed/],
  ])("%j ends as %s after %i requests", async (error, code, requests, message) => {
    const { model, server } = await rig(protocol, [{ error }]);
    expect(await failureOf(model)).toMatchObject({ code, message: expect.stringMatching(message) });
    // A gateway may lack Responses, so after a 404 there Chat Completions is tried.
    expect(server.requests).toHaveLength(requests + Number(protocol === "openai-responses" && error.status === 404));
  });

  test.each([
    { status: 400, message: "prompt is too long: 210000 tokens > 200000 maximum" },
    { status: 400, message: "Your input exceeds the context window of this model.", code: "context_length_exceeded" },
    { status: 400, message: "the request exceeds the available context size, try increasing it" },
    { status: 400, message: "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)" },
    { status: 400, message: "This model's maximum prompt length is 131072 but the request contains 537812 tokens" },
    { status: 400, message: "Please reduce the length of the messages or completion" },
    { status: 413 },
  ])("%j is an overflow", async (error) => {
    expect((await failureOf((await rig(protocol, [{ error }])).model)).code).toBe("context_overflow");
  });

  test.each([
    ["a stream", { text: "Half", fault: "hang" }],
    ["a wait", { error: { status: 429, headers: { "retry-after": "600" } } }],
  ])("an abort ends %s with its own reason", async (_name, reply) => {
    const abort = new AbortController();
    const { model, texts, retries, server } = await rig(protocol, [reply], { signal: abort.signal });
    const failure = failureOf(model);
    await until(() => texts.length + retries.length > 0);
    abort.abort(new Error("paused"));
    expect(await failure).toBe(abort.signal.reason);
    expect(server.requests).toHaveLength(1);
  });

  test("a server that is not running is named", async () => {
    const { model, server } = await rig(protocol, []);
    await server.close();
    expect(await failureOf(model)).toMatchObject({
      code: "model_unavailable",
      message: expect.stringMatching(/5 attempts: .* \(ECONNREFUSED\); check/),
    });
  });
});

test("a 429 for an empty account is not waited for", async () => {
  const { model, retries } = await rig("openai-chat", [{ error: { status: 429, code: "insufficient_quota" } }]);
  expect((await failureOf(model)).code).toBe("model_rejected");
  expect(retries).toEqual([]);
});

test("the input of a broken stream is counted, since it is billed", async () => {
  const { model, usages } = await rig(
    "anthropic",
    atFirst({ text: "Half", fault: "error", usage: { inputTokens: 7 } }),
  );
  await model.ask("go");
  expect(usages.map(({ inputTokens }) => inputTokens)).toEqual([7, 100]);
});

test.each([
  [{ "retry-after": "2" }, 2000],
  [{ "retry-after": "2", "retry-after-ms": "1500" }, 1500],
  [{ "retry-after": "Thu, 01 Jan 2026 00:00:30 GMT" }, 30_000],
  [{ "retry-after": "Wed, 31 Dec 2025 00:00:00 GMT" }, 0],
  [{ "retry-after": "soon" }, undefined],
  [{}, undefined],
])("%j asks for a wait of %s ms", (headers, waitMs) => {
  expect(parseRetryAfter(headers, Date.UTC(2026, 0, 1))).toBe(waitMs);
});

test("waits double up to a ceiling, and then stop", () => {
  const waits = Array.from({ length: 10 }, (_, index) =>
    computeRetryDelay({ reason: "" }, { attempts: index + 1, waitedMs: 0 }, DEFAULT_RETRY_POLICY, 0),
  );
  expect(waits).toEqual([500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000, 30_000, undefined]);
});
