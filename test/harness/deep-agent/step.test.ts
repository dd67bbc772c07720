import { once } from "node:events";
import { createServer } from "node:http";
import { awaitAllCallbacks } from "@langchain/core/callbacks/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { startScriptedModel } from "../../../src/testing/scripted-model/server.js";
import { ALLOW_ALL, eventsOf, execute, lastRequestOf, read, start, task, textsOf, withTurn } from "./rig.js";

const LIST = { calls: [{ name: "ls", args: {} }] };
const timesSaid = (request, text) => textsOf(request).join("\n").split(text).length - 1;

test("a reply that the token limit cut off is continued, and the result is the whole of it", async () => {
  const driver = await start({ script: [{ text: "One, tw", stop: "max_tokens" }, "o, three."] });
  expect((await driver.run("count")).result).toBe("One, two, three.");
});

test("a model that is cut off again and again fails, and does not pass for finished", async () => {
  const driver = await start({ script: () => ({ text: "more", stop: "max_tokens" }) });
  expect(await driver.run("go")).toMatchObject({ phase: "FAILED", error: { code: "model_rejected" } });
  expect(driver.model.requests).toHaveLength(6);
});

test("a refusal by the model fails the execution, and none of its calls runs", async () => {
  const driver = await start({ agent: ALLOW_ALL, script: [{ calls: [execute("true")], stop: "refusal" }] });
  expect(await driver.run("go")).toMatchObject({ phase: "FAILED", error: { code: "model_rejected" }, tool_calls: [] });
});

test("a 429 waits visibly and goes on", async () => {
  const limited = { error: { status: 429, headers: { "retry-after": "1" } } };
  const driver = await start({ script: ({ attempt }) => (attempt === 0 ? limited : "done") });
  const ended = await driver.run("go");
  expect(ended).toMatchObject({ result: "done", usage: { steps: 1 } });
  expect((await eventsOf(driver, ended, "model.retrying"))[0].wait_ms).toBeGreaterThanOrEqual(1000);
});

test.each([
  ["the main agent", "sub"],
  ["a sub-agent", "go"],
])("a 401 in %s fails at once and names the key", async (_who, message) => {
  const driver = await start({
    script: ({ task: asked }) => (asked === "go" ? { calls: [task("sub")] } : { error: { status: 401 } }),
  });
  const { error } = await driver.run(message);
  expect(error).toMatchObject({ code: "model_auth", message: expect.stringContaining("ANTHROPIC_API_KEY") });
  expect(driver.model.requests.filter(({ task }) => task === "sub")).toHaveLength(1);
});

test("a failure in one sub-agent ends the request of the one beside it", async () => {
  const driver = await start({
    script: async ({ task: asked }) => {
      if (asked === "go") return { calls: [task("hangs"), task("fails")] };
      await vi.waitFor(() => expect(driver.model.requests).toHaveLength(3), 60_000);
      return asked === "hangs" ? { fault: "hang" } : { error: { status: 401 } };
    },
  });
  expect((await driver.run("go")).error.code).toBe("model_auth");
});

test("the step limit counts a sub-agent's steps", async () => {
  const driver = await start({
    agent: { limits: { max_steps: 3 } },
    script: ({ task: asked }) => (asked === "go" ? { calls: [task("sub")] } : LIST),
  });
  expect(await driver.run("go")).toMatchObject({ phase: "TERMINATED", error: { code: "step_limit" } });
  expect(driver.model.requests).toHaveLength(3);
});

test("a sub-agent that is paused between steps goes on from there", async () => {
  const driver = await start({
    script: async ({ task: asked, step }) => {
      if (asked === "go") return [{ calls: [task("sub")] }, "done"][step];
      if (step === 0) await driver.executions.pause(id);
      return [LIST, "report"][step];
    },
  });
  const { id } = await driver.submit("go");
  expect((await driver.turn(id)).phase).toBe("PAUSED");
  await driver.executions.resume(id);
  expect((await driver.turn(id)).result).toBe("done");
  expect(driver.model.requests).toHaveLength(4);
});

test.each(["sqlite", "memory"])("with %s, a steering message is read once, across gates", async (checkpointerType) => {
  const driver = await start({
    script: [{ calls: [execute("echo 1")] }, { calls: [execute("echo 2")] }, LIST, "done", "next"],
    config: { checkpointerType },
  });
  let execution = await driver.run("go");
  await driver.executions.steer(execution.id, "use tabs");
  while (execution.phase === "WAITING_FOR_APPROVAL") {
    await driver.decide(execution.pending_approvals[0], "approve");
    execution = await driver.turn(execution.id);
  }
  expect(execution.result).toBe("done");
  expect(driver.model.requests.filter(({ step }) => step > 0).map((each) => timesSaid(each, "use tabs"))).toEqual(
    Array(checkpointerType === "memory" ? 4 : 3).fill(1),
  );
});

test("a note is not repeated when the record of its delivery was lost", async () => {
  const driver = await start({ script: [LIST, LIST, "done"], harness: withTurn(() => ({ async markDelivered() {} })) });
  const { id } = await driver.submit("go");
  await driver.executions.steer(id, "use tabs");
  expect((await driver.turn(id)).result).toBe("done");
  expect(driver.model.requests.map((each) => timesSaid(each, "use tabs"))).toEqual([1, 1, 1]);
});

test("a message that arrives with the model's last words is still answered", async () => {
  const late = () => driver.executions.steer(id, "one more thing").then(() => "done");
  const driver = await start({ script: [late, "that too"] });
  const { id } = await driver.submit("go");
  expect((await driver.turn(id)).result).toBe("that too");
  expect(textsOf(lastRequestOf(driver))).toEqual(["go", "done", expect.stringContaining("one more thing")]);
});

test("the tools on offer are read again at each step", async () => {
  const extra = { name: "fresh", description: "New.", inputSchema: { type: "object" } };
  const driver = await start({
    script: [LIST, "done"],
    harness: withTurn((turn) => ({
      get tools() {
        return driver.model.requests.length === 0 ? turn.tools : [...turn.tools, extra];
      },
    })),
  });
  await driver.run("go");
  expect(driver.model.requests.map(({ tools }) => tools.includes("fresh"))).toEqual([false, true]);
});

test.each(["anthropic", "openai"])(
  "%s is shown attached images and PDFs, and can read other files",
  async (provider) => {
    const attach = (name, media_type, content) => ({
      name,
      media_type,
      base64: Buffer.from(content).toString("base64"),
    });
    const driver = await start({
      provider,
      script: [({ task }) => ({ calls: [read(/\S+notes\.txt(?=])/.exec(task)[0])] }), ({ results }) => results[0].text],
    });
    const attachments = [
      attach("shot.png", "image/png", "png"),
      attach("paper.pdf", "application/pdf", "%PDF"),
      attach("notes.txt", "text/plain", "buy milk"),
    ];
    expect((await driver.run({ message: "look", attachments })).result).toContain("buy milk");
    expect(lastRequestOf(driver).messages[0].media).toEqual(["image/png", "application/pdf"]);
  },
);

test("every request, a sub-agent's too, goes through the gateway when there is one", async () => {
  const script = ({ task: asked, step }) => (asked === "go" ? [{ calls: [task("sub")] }, "done"][step] : "report");
  const gateway = await startScriptedModel(script, { apiKey: null });
  onTestFinished(() => gateway.close());
  const driver = await start({ script: [], config: { proxyEndpoint: gateway.url } });
  const { id } = await driver.run("go");
  expect(gateway.requests.map(({ headers }) => Object.values(headers).includes(id))).toEqual([true, true, true]);
});

test("LangSmith's variables make the engine call no host", async () => {
  const paths = [];
  const langSmith = createServer((request, response) => response.end(paths.push(request.url) && "{}"));
  await once(langSmith.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void langSmith.close().closeAllConnections());
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv("LANGSMITH_ENDPOINT", `http://127.0.0.1:${langSmith.address().port}`);
  vi.stubEnv("LANGSMITH_API_KEY", "unused");
  vi.stubEnv("LANGSMITH_TRACING", "true");
  const driver = await start({
    script: ({ task: asked, step }) => (asked === "go" ? [{ calls: [task("sub")] }, "done"] : [LIST, "report"])[step],
  });
  expect((await driver.run("go")).result).toBe("done");
  await awaitAllCallbacks();
  expect(paths).toEqual([]);
});
