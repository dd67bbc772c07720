import { describe, expect, test } from "vitest";
import { ALLOW_ALL, eventsOf, execute, lastRequestOf, logOf, read, start, task } from "./rig.js";

describe.each([
  ["sqlite", "anthropic"],
  ["memory", "openai"],
])("with the %s checkpointer and %s", (checkpointerType, provider) => {
  const startWith = (options) => start({ ...options, provider, config: { checkpointerType } });

  test("of two gated calls, the one approved twice runs once and the rejected one never", async () => {
    const calls = [execute("echo one | tee -a log"), execute("echo two | tee -a log")];
    const driver = await startWith({ script: [{ text: "Both are needed.", calls }, "done"] });
    const held = await driver.run("go");
    const [first, second] = held.pending_approvals;
    expect([first.args, second.args, first.rationale]).toEqual([calls[0].args, calls[1].args, "Both are needed."]);

    await driver.decide(second, { action: "reject", comment: "not this one" });
    await driver.restart();
    await driver.decide(first, "approve");
    await driver.decide(first, "approve");
    expect(await driver.turn(held.id)).toMatchObject({ phase: "COMPLETED", result: "done" });
    expect(logOf(driver)).toEqual(["one"]);
    expect(lastRequestOf(driver).results).toMatchObject([
      { args: calls[0].args, text: expect.stringContaining("one") },
      { args: calls[1].args, text: expect.stringContaining("not this one") },
    ]);
    expect(driver.model.requests.map(({ step }) => step)).toEqual(checkpointerType === "memory" ? [0, 0, 1] : [0, 1]);
  });

  test("a free call before a rejected one runs once, and both get a result", async () => {
    const driver = await startWith({
      script: [{ calls: [execute("sh append.sh"), execute("rm log")] }, "done"],
      files: { "append.sh": "echo free >> log" },
      agent: { policy: { allow: ["sh append.sh"] } },
    });
    const held = await driver.run("go");
    expect(logOf(driver)).toEqual(["free"]);
    await driver.decide(held.pending_approvals[0], "reject");
    const ended = await driver.turn(held.id);
    expect(ended.tool_calls.map(({ status }) => status)).toEqual(["COMPLETED", "REJECTED"]);
    expect(logOf(driver)).toEqual(["free"]);
    expect(lastRequestOf(driver).results).toHaveLength(2);
  });

  test("the default sub-agent's commands are held, and can be approved, edited and rejected", async () => {
    const main = [{ calls: [task("sub")] }, "done"];
    const sub = [...["a", "b", "c"].map((word) => ({ calls: [execute(`echo ${word} >> log`)] })), "my report"];
    const driver = await startWith({ script: ({ task, step }) => (task === "sub" ? sub : main)[step] });
    let execution = await driver.run("go");
    for (const decision of ["approve", { action: "approve", args: { command: "echo B >> log" } }, "reject"]) {
      expect(execution.pending_approvals).toHaveLength(1);
      await driver.decide(execution.pending_approvals[0], decision);
      await driver.restart();
      execution = await driver.turn(execution.id);
    }
    expect(logOf(driver)).toEqual(["a", "B"]);
    expect(lastRequestOf(driver).results[0].text).toBe("my report");
    const [delegation, ...inner] = execution.tool_calls;
    expect(inner.map(({ parent_call_id }) => parent_call_id)).toEqual(Array(3).fill(delegation.id));
    expect(execution.phase).toBe("COMPLETED");
  });

  test("only the edited command runs, and the model is told what ran", async () => {
    const driver = await startWith({
      script: [{ calls: [execute("rm -rf build")] }, { calls: [read("build/keep"), read("build/tmp/x")] }, "done"],
      files: { "build/keep": "kept", "build/tmp/x": "scratch" },
    });
    const held = await driver.run("go");
    await driver.decide(held.pending_approvals[0], { action: "approve", args: { command: "rm -rf build/tmp" } });
    const ended = await driver.turn(held.id);
    expect(ended.tool_calls.map(({ status }) => status)).toEqual(["COMPLETED", "COMPLETED", "FAILED"]);
    expect(driver.model.requests.at(-2).results[0].text).toContain("rm -rf build/tmp");
  });

  test("the same command under the same provider id is a new call each time, and is held each time", async () => {
    const again = { calls: [execute("echo x >> log", { id: "call_1" })] };
    const driver = await startWith({ script: [again, again, "done"] });
    let execution = await driver.run("go");
    for (const runs of [[], ["x"]]) {
      expect(logOf(driver)).toEqual(runs);
      await driver.decide(execution.pending_approvals[0], "approve");
      execution = await driver.turn(execution.id);
    }
    expect([execution.phase, logOf(driver)]).toEqual(["COMPLETED", ["x", "x"]]);
  });

  test("sub-agents side by side are each held, and each goes on from where it stood", async () => {
    const driver = await startWith({
      script: ({ task: asked, step }) =>
        asked === "go"
          ? [{ calls: [task("left"), task("right")] }, "done"][step]
          : [{ calls: [execute(`echo ${asked} >> log`)] }, `${asked} is done`][step],
    });
    const held = await driver.run("go");
    for (const approval of held.pending_approvals) await driver.decide(approval, "approve");
    await driver.turn(held.id);
    expect(logOf(driver).sort()).toEqual(["left", "right"]);
    expect(lastRequestOf(driver).results.map(({ text }) => text)).toEqual(["left is done", "right is done"]);
    if (checkpointerType === "sqlite") expect(driver.model.requests).toHaveLength(6);
  });

  test.each([
    ["not JSON", { calls: [{ name: "execute", rawArgs: "{command: touch log}" }] }],
    ["cut off", { calls: [{ name: "execute", rawArgs: '{"command":"echo x > log' }], stop: "max_tokens" }],
  ])("arguments that are %s neither run nor are offered, and the model tries again", async (_fault, reply) => {
    const driver = await startWith({ script: [reply, { calls: [execute("true")] }] });
    const held = await driver.run("go");
    expect(held.pending_approvals.map(({ args }) => args)).toEqual([{ command: "true" }]);
    expect(lastRequestOf(driver).results[0].text).toMatch(/again/);
    expect(logOf(driver)).toEqual([]);
  });
});

test("a replay that asks for something else in the same place is gated anew", async () => {
  const driver = await start({
    script: [({ attempt }) => ({ calls: [execute(`echo ${attempt} >> log`)] }), "done"],
    config: { checkpointerType: "memory" },
  });
  const held = await driver.run("go");
  await driver.decide(held.pending_approvals[0], "approve");
  expect((await driver.turn(held.id)).pending_approvals).toMatchObject([{ args: { command: "echo 1 >> log" } }]);
  expect(logOf(driver)).toEqual(["0"]);
});

test("unknown tools and sub-agents are errors for the model, and do not end the run", async () => {
  const calls = [task("x", "nobody"), task("x", "constructor"), { name: "write_todos", args: { todos: 1 } }];
  const driver = await start({ script: [{ calls: [{ name: "extract-1" }] }, { calls }, "done"] });
  const ended = await driver.run("go");
  expect(ended.result).toBe("done");
  expect(ended.tool_calls).toMatchObject(
    ["extract-1", "task", "task", "write_todos"].map((tool) => ({ tool, status: "FAILED" })),
  );
  expect(lastRequestOf(driver).results[0].text).toContain("general-purpose");
});

test("a named sub-agent has its own model and instructions, is counted, and cannot delegate", async () => {
  const subagents = { reviewer: { description: "Reviews.", instructions: "Be strict.", model: "anthropic:small" } };
  const driver = await start({
    agent: { ...ALLOW_ALL, subagents },
    script: ({ task: asked, step }) =>
      (asked === "go" ? [{ calls: [task("review", "reviewer")] }, "done"] : [{ calls: [task("on")] }, "fine"])[step],
  });
  const ended = await driver.run("go");
  const [main, sub] = driver.model.requests;
  expect(sub).toMatchObject({ model: "small", system: expect.stringContaining("Be strict.") });
  expect(sub.tools).toEqual(main.tools.filter((name) => name !== "task"));
  expect(ended.tool_calls.map(({ status }) => status)).toEqual(["COMPLETED", "FAILED"]);
  expect(ended.usage).toMatchObject({ steps: 4, input_tokens: 400 });
  expect(
    (await eventsOf(driver, ended, "text.delta")).map(({ text, parent_call_id }) => [text, parent_call_id]),
  ).toEqual([
    ["fine", ended.tool_calls[0].id],
    ["done", undefined],
  ]);
});

test("the to-do list goes through the journal and is shown", async () => {
  const todos = [{ content: "Fix it", status: "in_progress" }];
  const driver = await start({ script: [{ calls: [{ name: "write_todos", args: { todos } }] }, "done"] });
  const ended = await driver.run("go");
  expect(ended.tool_calls).toMatchObject([{ tool: "write_todos", status: "COMPLETED" }]);
  expect(await eventsOf(driver, ended, "todos.updated")).toMatchObject([{ todos }]);
});
