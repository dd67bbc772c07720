// The main job against llama.cpp's own server. The model has random weights, so its answers are lines of letters.
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { findOnPath } from "../../src/os/programs.js";
import { fetched } from "../fleet/programs.js";
import { startProcess, startTestStack, tempDir, testPort, waitFor } from "../support/index.js";
import { tinyModel } from "./tiny-model.js";

let program = "";
beforeAll(() => {
  program = findOnPath("llama-server", process.env) ?? join(fetched("llama.cpp"), "llama-server");
}, 600_000);

async function startLlama(contextTokens: number, ...options: string[]) {
  const model = join(tempDir({ "tiny.gguf": tinyModel() }), "tiny.gguf");
  const port = await testPort();
  const url = `http://127.0.0.1:${port}`;
  const server = startProcess(program, [
    ...["--model", model, "--host", "127.0.0.1", "--port", `${port}`, "--offline", "--no-webui", "--metrics"],
    ...["--ctx-size", `${contextTokens}`, "--parallel", "1", "--threads", "1", "--seed", "1"],
    ...["--chat-template", "chatml", ...options],
  ]);
  const env = { OPENAI_BASE_URL: `${url}/v1`, OPENAI_API_KEY: "none", HOLDFAST_MODEL: "openai:tiny" };
  const [stack] = await Promise.all([
    startTestStack({ provider: "openai", env }),
    waitFor("llama-server to load the model", async () => {
      if (!server.isRunning()) throw new Error(server.output.stderr);
      return (await fetch(`${url}/health`).catch(() => undefined))?.ok;
    }),
  ]);
  const metric = async (name: string): Promise<number> =>
    Number(new RegExp(`^llamacpp:${name} (.+)`, "m").exec(await (await fetch(`${url}/metrics`)).text())?.[1]);
  async function run(task: string, ...args: string[]) {
    const { code, stdout, stderr } = await stack.cli(["run", task, ...args]);
    const [latest] = (await stack.client.executions.list()).items;
    return { code, output: stdout + stderr, execution: await stack.client.executions.get(latest.id) };
  }
  return { stack, metric, run };
}

test("a run prints the answer with the server's own counts, and goes on when the context is full", async () => {
  const { metric, run } = await startLlama(16_384);
  const first = await run("Say something.");
  expect(first.code, first.output).toBe(0);
  expect(first.execution.result).toMatch(/^[a-z][a-z\n]*$/);
  for (const line of first.execution.result.split("\n")) expect(first.output).toContain(line);
  expect(first.execution.usage).toMatchObject({
    input_tokens: await metric("prompt_tokens_total"),
    output_tokens: await metric("tokens_predicted_total"),
  });

  // Each message takes over half of the room that the instructions leave, so that only one of them fits.
  const long = "x".repeat((16_384 - first.execution.usage.input_tokens) * 0.55);
  const session = ["--session", first.execution.session_id];
  expect(await run(long, ...session)).toMatchObject({ code: 0 });
  const full = await run(long, ...session);
  expect(full.code, full.output).toBe(0);
  expect(full.output).toContain("summarised");
  expect(full.execution.result).toMatch(/^[a-z][a-z\n]*$/);
});

test("a context too small for the instructions is a failure that says so", async () => {
  const { run } = await startLlama(512);
  const { code, execution } = await run("Say something.");
  expect(code).toBe(1);
  expect(execution.error.message).toMatch(/context/i);
});

test("an endless answer streams to the terminal, and a cancel stops the server's work", async () => {
  const { stack, metric } = await startLlama(131_072, "--ignore-eos");
  const running = stack.startCli(["run", "Go on and on."]);
  await running.waitForOutput(/(?:^\W*[a-z]+\n){20}/m);
  expect(await metric("requests_processing")).toBe(1);

  const [{ id }] = (await stack.client.executions.list()).items;
  expect(await stack.cli(["cancel", id])).toMatchObject({ code: 0 });
  expect(await running.finished).toMatchObject({ code: 130 });
  await waitFor("the server to be idle", async () => (await metric("requests_processing")) === 0);
});
