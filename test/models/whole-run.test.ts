import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { startTestStack, type TestStack } from "../support/stack.js";
import { removeDir, tempDir } from "../support/temp-dir.js";

const BIG = "0123456789 abcdefgh\n".repeat(150_000);
const execute = (command) => ({ name: "execute", args: { command } });
const allowed = { agent: { policy: { default: "allow" } } };

const SCRIPTS = {
  malformed: [
    { calls: [{ name: "execute", rawArgs: '{"command":"rm -rf build' }], stop: "max_tokens" },
    { calls: [{ name: "execute", rawArgs: "{command: rm -rf build}" }] },
    { calls: [execute("ls build")] },
  ],
  limited: [
    ({ attempt }) => (attempt === 0 ? { error: { status: 429, headers: { "retry-after": "1" } } } : "Went on."),
  ],
  unauthorised: [{ error: { status: 401 } }],
  big: [{ calls: [execute("yes 0123456789 | head -c 3000000")] }, "Read it."],
  delegate: [{ calls: [{ name: "task", args: { description: "helper", subagent_type: "general-purpose" } }] }, "Done."],
  helper: ["Helped."],
};

function script(request) {
  const reply = SCRIPTS[request.task.match(/^\w+/)[0]][request.step];
  return typeof reply === "function" ? reply(request) : reply;
}

describe.each(["anthropic", "openai"])("a whole run with %s", (provider) => {
  let stack: TestStack;
  let logDir: string;
  const requestsOf = (task) => stack.model.requests.filter((request) => request.task.startsWith(task));

  beforeAll(async () => {
    logDir = tempDir();
    stack = await startTestStack({
      script,
      provider,
      files: { "build/kept": "" },
      homeFiles: {
        "prices.yaml":
          "models:\n  anthropic:claude-sonnet-5-5: &price { input: 10, output: 50 }\n  openai:gpt-5.5: *price",
      },
      env: {
        NODE_OPTIONS: `--require ${JSON.stringify(fileURLToPath(new URL("fixtures/connection-guard.cjs", import.meta.url)))}`,
        CONNECTION_LOG: join(logDir, "connections"),
        LANGSMITH_TRACING: "true",
        LANGSMITH_ENDPOINT: "https://traces.invalid",
        ANTHROPIC_API_URL: "https://stray.invalid",
        OPENAI_API_BASE: "https://stray.invalid",
      },
    });
  });

  afterAll(async () => {
    await stack?.close();
    removeDir(logDir);
  });

  // How each protocol reports these is tested without a stack. From there on the path is the same.
  if (provider === "anthropic") {
    test("arguments that are cut off or not JSON are neither run nor offered, and the model tries again", async () => {
      const { id } = await stack.submit("malformed");
      const offers = await stack.waitForApprovals(id);
      expect(offers.map(({ args }) => args)).toEqual([{ command: "ls build" }]);
      expect(requestsOf("malformed").map(({ results }) => results[0]?.text)).toEqual([
        undefined,
        expect.stringMatching(/did not run.*token limit/s),
        expect.stringMatching(/did not run.*not valid JSON/s),
      ]);
      expect(existsSync(join(stack.workspace, "build/kept"))).toBe(true);
      await stack.client.executions.cancel(id);
      await stack.waitForPhase(id, "CANCELLED");
    });

    test("a 429 waits where the user sees it, and goes on", async () => {
      const { code, stdout } = await stack.cli(["run", "limited"]);
      expect(code).toBe(0);
      expect(stdout).toMatch(/answered 429.*Went on\./s);
    });

    test("a 401 fails at once and names the key", async () => {
      const { error } = await stack.waitForPhase((await stack.submit("unauthorised")).id, "FAILED");
      expect(error).toEqual({
        code: "model_auth",
        message: expect.stringContaining(`${provider.toUpperCase()}_API_KEY`),
      });
      expect(requestsOf("unauthorised")).toHaveLength(1);
    });

    test("a 3 MB message and a 3 MB result work", async () => {
      const { id } = await stack.submit(`big ${BIG}`, allowed);
      const { result, tool_calls } = await stack.waitForPhase(id, "COMPLETED");
      expect(result).toBe("Read it.");
      expect(tool_calls).toMatchObject([{ exit_code: 0, output_bytes: 3_000_000 }]);
    });
  }

  test("a run counts its sub-agent at the user's prices, and calls no host that was not configured", async () => {
    const { usage } = await stack.waitForPhase((await stack.submit("delegate")).id, "COMPLETED");
    expect(usage).toMatchObject({ steps: 3, input_tokens: 300, output_tokens: 60, cost_usd: expect.closeTo(0.006, 9) });
    // A worker that stops in good order sends whatever it had put off.
    await stack.worker.stop();
    const called = new Set(readFileSync(join(logDir, "connections"), "utf8").trim().split("\n"));
    const model = new URL(stack.model.url).host;
    expect(called).toContain(model);
    expect(
      [...called].filter((host) => ![model, new URL(stack.url).host, stack.temporal.address].includes(host)),
    ).toEqual([]);
  });
});
