// What passes from one execution of a session to the next, and to a fork.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { resolveConfig } from "../../src/config/runner-config.js";
import { forkSession } from "../../src/control/fork.js";
import { pushSession } from "../../src/control/push.js";
import { loadInput } from "../../src/store/executions.js";
import { openStore } from "../../src/store/open.js";
import { driveAcp, driveCursor, run } from "../harness/external/rig.js";
import { OWNER } from "../store/open.js";
import { afterThisTest } from "../support/cleanup.js";
import { drive, sh } from "../turn/driver.js";
import { commitAll, git } from "../workspace/sample.js";

async function openControl({ home }) {
  const store = await openStore(resolveConfig({ home }));
  afterThisTest(() => store.close());
  return { store, home };
}

const lastPrompt = (d) => JSON.stringify(d.model.requests.at(-1).messages);

test("a fork, and a fork of that, keeps plan mode, the model and the agent file's protection", async () => {
  const write = { calls: [{ name: "write_file", args: { file_path: "new.txt", content: "x" } }] };
  const d = await drive({ script: ({ messages }) => (messages.at(-1).role === "tool" ? "Done." : write) });
  const control = await openControl(d);
  const asked = { mode: "plan", model: "anthropic:claude-haiku-4-5" } as const;
  let execution = await d.run({ message: "Plan", ...asked, agent_file: "/agents/a.yaml" });
  for (let forks = 0; forks < 2; forks++) {
    const { session_id } = await forkSession(control, OWNER, execution.id);
    execution = await d.run({ session_id, message: "Go on" });
    expect(execution).toMatchObject({ ...asked, tool_calls: [{ status: "DENIED" }] });
    expect((await loadInput(control.store, execution.id)).agentFile).toBe("/agents/a.yaml");
  }
  const working = await d.run({ session_id: execution.session_id, message: "Do it", mode: "work" });
  expect(working.tool_calls).toMatchObject([{ status: "COMPLETED" }]);
});

describe("a steering message that its execution never read", () => {
  const ENGINES = {
    "the deep agent": drive,
    "the memory checkpointer": (options) => drive({ ...options, config: { checkpointerType: "memory" } }),
    Cursor: driveCursor,
    ACP: (options) => driveAcp("listed", options),
  };
  test.each(Object.entries(ENGINES))("is read once, by the next execution, on %s", async (_name, start) => {
    const script = (request) => {
      if (JSON.stringify(request.messages).includes("Second task")) return "Done.";
      return request.messages.at(-1).role === "tool" ? "Waiting." : { calls: [run(request, "true")] };
    };
    const d = await start({ script });
    const { id, session_id, phase } = await d.run("First task");
    await d.executions.steer(id, "Use tabs");
    await d.executions.cancel(id);
    expect([phase, (await d.turn(id)).phase]).toEqual(["WAITING_FOR_APPROVAL", "CANCELLED"]);

    await d.run({ session_id, message: "Second task" });
    expect(lastPrompt(d).match(/during an earlier request[^"]*Use tabs/g)).toHaveLength(1);
    await d.run({ session_id, message: "Third task" });
    expect((lastPrompt(d).match(/Use tabs/g) ?? []).length).toBeLessThan(2);
  });

  test.each([
    ["TERMINATED", { calls: [{ name: "ls", args: {} }] }],
    ["FAILED", { error: { status: 400 } }],
  ])("is read after that execution is %s", async (phase, reply) => {
    const replies = [() => d.executions.steer(first.id, "Use tabs").then(() => reply), () => "Done."];
    const d = await drive({ agent: { limits: { max_steps: 1 } }, script: () => replies.shift()() });
    const first = await d.submit("First task");
    expect((await d.turn(first.id)).phase).toBe(phase);
    await d.run({ session_id: first.session_id, message: "Second task" });
    expect(lastPrompt(d)).toContain("Use tabs");
  });

  test("does not go back to an execution that was ahead of it in the queue", async () => {
    const d = await drive({ script: () => "Done." });
    const { id, session_id } = await d.submit("First task");
    const queued = await d.submit({ session_id, message: "Second task" });
    await d.executions.steer(queued.id, "Use tabs");
    await d.executions.cancel(queued.id);
    await d.turn(id);
    expect(lastPrompt(d)).not.toContain("Use tabs");
    await d.run({ session_id, message: "Third task" });
    expect(lastPrompt(d)).toContain("Use tabs");
  });
});

test.each([
  ["the remote refuses", "approve", /The push failed:.*protected branch.*remote rejected/s],
  ["is rejected", { action: "reject", comment: "Not yet" }, /did not run.*REJECTED.*Not yet/s],
  ["is skipped", "skip", /did not run.*SKIPPED/],
  ["the agent never makes", undefined, /did not run the push command/],
])("a push that %s fails, whatever the model says", async (_what, decision, reason) => {
  const script = ({ messages }) => {
    const command = /^\{ git .*/m.exec(messages.at(-1).text)?.[0];
    return command && decision ? { calls: [sh(command)] } : "Pushed.";
  };
  const d = await drive({ script, files: { "a.txt": "a" } });
  commitAll(d.workspace);
  const hook = "#!/bin/sh\necho protected branch; exit 1\n";
  writeFileSync(join(d.workspace, ".git/hooks/pre-receive"), hook, { mode: 0o755 });
  const { id } = await d.run({ message: "Work", workspace: { repo: d.workspace } });

  const push = await d.turn((await pushSession(await openControl(d), OWNER, id, { branch: "result" })).id);
  expect(decision ? await d.answer(push, decision) : push).toMatchObject({
    phase: "FAILED",
    error: { code: "push_failed", message: expect.stringMatching(reason) },
  });
  expect(git(d.workspace, "branch", "--list", "result")).toBe("");
});
