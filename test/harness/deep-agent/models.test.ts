// What a run does with the replies and refusals of real providers.
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { chat, messagesStream, responsesStream, serve, thinkingBlock, toolBlock } from "../../models/rig.js";
import {
  ALLOW_ALL,
  checkpointFileOf,
  eventsOf,
  execute,
  lastRequestOf,
  read,
  start,
  textsOf,
  withTurn,
} from "./rig.js";

/** A driver whose model is a server of the test's own. */
async function startWith(model, answer, fields = {}) {
  const { url, requests } = await serve(answer);
  const providers = { HOLDFAST_MODEL: model, ANTHROPIC_BASE_URL: url, OPENAI_BASE_URL: url };
  return { requests, driver: await start({ script: [], harness: withTurn(() => ({ providers, ...fields })) }) };
}

test("the approver sees the note that Claude wrote in a thinking block", async () => {
  const events = messagesStream([thinkingBlock("The build is stale."), toolBlock("a", "rm -r build")]);
  const { driver } = await startWith("anthropic:claude-sonnet-5-5", () => events);
  expect((await driver.run("go")).pending_approvals).toMatchObject([{ rationale: "The build is stale." }]);
});

test("a refusal gives the cause that the provider named", async () => {
  const stop = {
    stop_reason: "refusal",
    stop_details: { type: "refusal", category: "cyber", explanation: "Blocked." },
  };
  const { driver } = await startWith("anthropic:m", () => messagesStream([], stop));
  expect((await driver.run("go")).error.message).toContain('"cyber: Blocked."');
});

const CALL_AS_TEXT = '{"name": "execute", "arguments": {"command": "ls"}}';

test.each([
  [{ text: " " }, 3, "empty reply"],
  [{ text: "<think>Hm.</think>" }, 3, "empty reply"],
  [{ stop: "max_tokens" }, 2, "lower effort"],
  [{ text: CALL_AS_TEXT }, 3, "as text"],
  [{ text: `<tool_call>${CALL_AS_TEXT}</tool_call>` }, 3, "as text"],
])("%j is asked for again, and after %i replies is a failure that says so", async (reply, count, words) => {
  let misses = 1;
  const driver = await start({ script: () => (misses-- > 0 ? reply : "Done.") });
  expect((await driver.run("go")).result).toBe("Done.");
  misses = 99;
  const { phase, error, usage } = await driver.run("go");
  expect([phase, usage.steps, error.message]).toEqual(["FAILED", count, expect.stringContaining(words)]);
});

test.each(["", "Notes that say nothing."])(
  "after an overflow and the summary %j, the model still has its task",
  async (summary) => {
    let steps = 0;
    const driver = await start({
      provider: "openai",
      files: { a: "text" },
      script({ tools }) {
        if (tools.length === 0) return summary;
        if (++steps === 4) return { error: { status: 400, message: "Context size has been exceeded." } };
        return steps < 4 ? { calls: [read("a")] } : "Done.";
      },
    });
    expect((await driver.run("Rename the parser.")).result).toBe("Done.");
    const [first] = textsOf(lastRequestOf(driver));
    expect(first).toContain(summary || "No summary could be made");
    expect(first).toContain("<request>\nRename the parser.\n</request>");
  },
);

test("a run on a server that cuts the prompt to a small window fails, and says how to widen it", async () => {
  const driver = await start({ provider: "openai", script: [{ text: "Done.", usage: { inputTokens: 4096 } }] });
  const { error } = await driver.run("word ".repeat(9000));
  expect(error).toEqual({ code: "context_overflow", message: expect.stringContaining("OLLAMA_CONTEXT_LENGTH") });
});

test("where the window is large enough to work in, the user is told and the prompt is made to fit", async () => {
  const driver = await start({
    provider: "openai",
    script: ({ task }) => ({ text: `${task.length < 50_000}`, usage: { inputTokens: 16_384 } }),
  });
  const execution = await driver.run("word ".repeat(30_000));
  expect(execution.result).toBe("true");
  expect((await eventsOf(driver, execution, "notice"))[0].text).toContain("cut the prompt to 16384 tokens");
});

test.each([
  { model: "anthropic:home-made" },
  { subagents: { helper: { description: "Helps.", model: "anthropic:home-made" } } },
])("a cost limit with %j is refused before any request, until the model has a price", async (agent) => {
  const driver = await start({ script: ["Done."], agent: { ...agent, limits: { max_cost_usd: 1 } } });
  const { error } = await driver.run("go");
  expect([error.code, driver.model.requests]).toEqual(["invalid_agent", []]);
  writeFileSync(join(driver.home, "prices.yaml"), /`(.*)`/.exec(error.message)[1]);
  expect((await driver.run("go")).result).toBe("Done.");
});

test("a provider in config.yaml runs, and neither its key nor its secret header reaches a command or the model", async () => {
  const script = [{ calls: [execute("env; cat a")] }, "Done."];
  const driver = await start({ script, files: { a: "scripted-model-key header-secret" }, agent: ALLOW_ALL });
  const corp = {
    protocol: "responses",
    base_url: driver.model.url,
    key_env: "CORP",
    headers: { "x-token": "header-secret" },
  };
  writeFileSync(join(driver.home, "config.yaml"), JSON.stringify({ providers: { corp } }));
  const { result } = await driver.run({ message: "go", model: "corp:m", environment: { CORP: "scripted-model-key" } });
  const { protocol, results } = lastRequestOf(driver);
  expect([result, protocol]).toEqual(["Done.", "openai-responses"]);
  expect(results[0].text).toContain("[masked:CORP] [masked:corp.x-token]");
  expect(results[0].text).not.toContain("CORP=");
});

// Version 0.1 wrote this file, with one execution on each protocol. Never record it again.
test.each(
  [
    [
      "anthropic:claude-sonnet-5-5",
      messagesStream([[{ type: "text", text: "Done." }]]),
      '[{"type":"thinking","thinking":"Claude thinks.","signature":"claude-signature"},{"type":"redacted_thinking","data":"claude-redacted"},{"type":"text","text":"Reading."},{"type":"tool_use","id":"toolu_1"',
    ],
    [
      "openai:gpt-6.1-sol",
      responsesStream([{ type: "message", content: [{ text: "Done." }] }]),
      '"id":"rs_1","encrypted_content":"gpt-encrypted","summary":[]},{"type":"message","role":"assistant","content":[{"type":"output_text","text":"Looking."}],"phase":"commentary"},{"type":"function_call","call_id":"call_r"',
    ],
    [
      "openai:qwen3",
      chat([{ content: "Done." }]),
      '"reasoning_content":"Qwen thinks."',
      '"extra_content":{"google":{"thought_signature":"call-signature"}}',
    ],
  ].map(([model, events, ...expected]) => ({ model, events, expected })),
)(
  "a checkpoint of version 0.1 resumes on $model, which gets its own reasoning back and no other's",
  async ({ model, events, expected }) => {
    const fixture = (extension) => new URL(`fixtures/reasoning-0.1.${extension}`, import.meta.url);
    const { driver, requests } = await startWith(
      model,
      () => events,
      JSON.parse(readFileSync(fixture("json"), "utf8")),
    );
    const execution = await driver.submit("go");
    mkdirSync(dirname(checkpointFileOf(driver, execution)), { recursive: true });
    copyFileSync(fixture("db"), checkpointFileOf(driver, execution));
    await driver.decide((await driver.turn(execution.id)).pending_approvals[0], "approve");
    expect((await driver.turn(execution.id)).result).toBe("Done.");
    const sent = JSON.stringify(requests[0].body);
    for (const text of expected) expect(sent).toContain(text);
    expect(sent.match(/claude-signature|gpt-encrypted|call-signature/g)).toHaveLength(1);
  },
);
