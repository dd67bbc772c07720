import { describe, expect, test } from "vitest";
import { drive, sh, statuses } from "./driver.js";

describe.each(["sqlite", "memory"] as const)("with the %s checkpointer", (checkpointerType) => {
  const config = { checkpointerType };

  test("a command is held, shown whole, and runs once when approved", async () => {
    const d = await drive({ config, script: [{ text: "I will log.", calls: [sh("echo x >> log")] }, "Done."] });
    const held = await d.run("Log it");
    expect(held).toMatchObject({ phase: "WAITING_FOR_APPROVAL", turn_seq: 0 });
    expect(held.pending_approvals).toMatchObject([
      {
        reason: "policy",
        tool: "execute",
        args: { command: "echo x >> log" },
        cwd: d.workspace,
        message: "Execute command: echo x >> log",
        rationale: "I will log.",
      },
    ]);
    expect(await d.turn(held.id)).toEqual(held);
    expect(d.read("log")).toBeUndefined();

    const done = await d.answer(held, "approve");
    expect(done).toMatchObject({
      phase: "COMPLETED",
      result: "Done.",
      turn_seq: 1,
      tool_calls: [{ status: "COMPLETED", exit_code: 0 }],
    });
    await d.turn(held.id);
    expect(d.read("log")).toBe("x\n");
    expect(d.model.requests.map(({ step }) => step)).toEqual(checkpointerType === "sqlite" ? [0, 1] : [0, 0, 1]);
  });

  test("of two held calls, the approved one runs once and the rejected one never", async () => {
    const d = await drive({
      config,
      script: [{ calls: [sh("echo one | tee -a log"), sh("echo two >> log")] }, "Done."],
    });
    const held = await d.run("Two");
    const [first, second] = held.pending_approvals;
    await d.decide(second, { action: "reject", comment: "Not that one." });
    await d.restart();
    expect((await d.turn(held.id)).phase).toBe("WAITING_FOR_APPROVAL");
    await d.decide(first, "approve");
    await d.decide(first, "approve");

    expect(statuses(await d.turn(held.id))).toEqual(["COMPLETED", "REJECTED"]);
    expect(d.read("log")).toBe("one\n");
    expect(d.lastResults()).toEqual([expect.stringContaining("one"), expect.stringMatching(/Not that one.*rejected/s)]);
  });

  test("a free call before a rejected one runs once, and both get a result", async () => {
    const edit = { name: "edit_file", args: { file_path: "count", old_string: "1", new_string: "11" } };
    const d = await drive({ config, files: { count: "1" }, script: [{ calls: [edit, sh("touch gated")] }, "Done."] });
    expect(statuses(await d.answer(await d.run("Both"), "reject"))).toEqual(["COMPLETED", "REJECTED"]);
    expect([d.read("count"), d.read("gated")]).toEqual(["11", undefined]);
    expect(d.lastResults()).toHaveLength(2);
  });

  test("only the edit runs, and the model is told what ran", async () => {
    const d = await drive({
      config,
      files: { "build/keep": "k", "build/tmp/junk": "j" },
      script: [{ calls: [sh("rm -rf build")] }, "Done."],
    });
    const done = await d.answer(await d.run("Clean"), { action: "approve", args: { command: "rm -rf build/tmp" } });
    expect([d.read("build/keep"), d.read("build/tmp/junk")]).toEqual(["k", undefined]);
    expect(done.tool_calls).toMatchObject([{ edited: true, args: { command: "rm -rf build/tmp" } }]);
    expect(d.lastResults()[0]).toContain("rm -rf build/tmp");
  });

  test("a sub-agent's commands are held, and can be approved, edited and rejected", async () => {
    const main = [
      { calls: [{ name: "task", args: { description: "Sub", subagent_type: "general-purpose" } }] },
      "Done.",
    ];
    const sub = [
      { calls: [sh("echo a >> log")] },
      { calls: [sh("echo b >> log")] },
      { calls: [sh("echo c >> log")] },
      "Reported.",
    ];
    const d = await drive({ config, script: ({ task, step }) => (task === "Sub" ? sub : main)[step] });
    let execution = await d.run("Delegate");
    for (const decision of ["approve", { action: "approve", args: { command: "echo B >> log" } }, "reject"]) {
      execution = await d.answer(execution, decision);
    }
    expect(execution).toMatchObject({ phase: "COMPLETED", turn_seq: 3 });
    expect(execution.tool_calls.map((call) => call.parent_call_id)).toEqual([
      undefined,
      ...Array(3).fill(execution.tool_calls[0].id),
    ]);
    expect(d.read("log")).toBe("a\nB\n");
  });

  test("the same command in a later message, under the same provider id, is held again", async () => {
    const reply = { calls: [{ ...sh("echo x >> log"), id: "call_0" }] };
    const d = await drive({ config, provider: "openai", script: [reply, reply, "Done."] });
    const again = await d.answer(await d.run("Twice"), "approve");
    expect([again.phase, d.read("log")]).toEqual(["WAITING_FOR_APPROVAL", "x\n"]);
    expect(statuses(await d.answer(again, "skip"))).toEqual(["COMPLETED", "SKIPPED"]);
    expect(d.read("log")).toBe("x\n");
  });

  test("approve_all answers the tool's open offers and its later calls, in this execution only", async () => {
    const script = ({ messages, step }) =>
      messages.at(-1).text === "Again"
        ? { calls: [sh("echo 4 >> log")] }
        : [{ calls: [sh("echo 1 >> log"), sh("echo 2 >> log")] }, { calls: [sh("echo 3 >> log")] }, "Done."][step];
    const d = await drive({ config, script });
    const held = await d.run("Three");
    await d.decide(held.pending_approvals[1], "approve_all");
    expect((await d.turn(held.id)).phase).toBe("COMPLETED");
    expect((await d.run({ message: "Again", session_id: held.session_id })).phase).toBe("WAITING_FOR_APPROVAL");
    expect(d.read("log")).toBe("1\n2\n3\n");
  });
});

test("under replay, a model that says something else in the same place is gated anew", async () => {
  const d = await drive({
    config: { checkpointerType: "memory" },
    script: [({ attempt }) => ({ calls: [sh(`echo ${attempt} >> log`)] })],
  });
  const again = await d.answer(await d.run("Vary"), "approve");
  expect(again.pending_approvals).toMatchObject([{ args: { command: "echo 1 >> log" } }]);
  expect(d.read("log")).toBe("0\n");
});

test("a rejected command is put to a person again, even under approve_all", async () => {
  const d = await drive({ script: [{ calls: [sh("touch no"), sh("touch yes")] }, { calls: [sh("touch no")] }] });
  const again = await d.answer(await d.run("Insist"), "reject", "approve_all");
  expect(again.pending_approvals).toMatchObject([{ args: { command: "touch no" }, can_approve_all: false }]);
  expect([d.read("no"), d.read("yes")]).toEqual([undefined, ""]);
});

test("unknown tools, bad arguments and denied commands are answered without running or asking", async () => {
  const calls = [
    { name: "format_disk" },
    { name: "execute", args: { command: 7 } },
    { name: "execute", rawArgs: '{"command":"touch cut' },
    sh("touch denied"),
  ];
  const d = await drive({ agent: { policy: { default: "deny" } }, script: [{ calls }, "Done."] });
  const done = await d.run("Try");
  expect([done.phase, ...statuses(done)]).toEqual(["COMPLETED", "FAILED", "FAILED", "FAILED", "DENIED"]);
  expect(d.lastResults()).toEqual(Array(4).fill(expect.stringContaining("did not run")));
  expect([d.read("cut"), d.read("denied")]).toEqual([undefined, undefined]);
});

test("a message sent while a call waits reaches the model, and approves nothing", async () => {
  const d = await drive({ script: [{ calls: [sh("touch x")] }, "Done."] });
  const held = await d.run("Ask");
  await d.executions.steer(held.id, "Yes, go ahead");
  expect((await d.turn(held.id)).phase).toBe("WAITING_FOR_APPROVAL");
  await d.answer(held, "skip");
  expect(d.model.requests.at(-1)?.messages.at(-1)?.text).toContain("Yes, go ahead");
  expect(d.read("x")).toBeUndefined();
});
