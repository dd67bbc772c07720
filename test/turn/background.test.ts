import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commandsDirectory } from "../../src/config/home.js";
import { resolveConfig } from "../../src/config/runner-config.js";
import { LIMITS } from "../../src/domain/limits.js";
import { isRunning } from "../../src/os/processes.js";
import { type RunClaim, readClaim } from "../../src/shell/claim.js";
import { openStore } from "../../src/store/open.js";
import { markRestored } from "../../src/store/restore.js";
import { driveAcp, driveCursor } from "../harness/external/rig.js";
import { heard, toolOf } from "../harness/external/script.js";
import { hasSandbox } from "../shell/rig.js";
import { waitFor } from "../support/wait-for.js";
import { ALLOW_ALL, drive, sh, statuses } from "./driver.js";

const inBackground = (command: string, more = {}) => ({
  name: "execute",
  args: { command, background: true, ...more },
});
const wait = (seconds = 3600) => ({ name: "wait", args: { seconds } });
const steps = (...replies) => [...replies.map((calls) => ({ calls: [calls].flat() })), "Done."];

/** It goes on when the test calls `release`, and leaves the workspace alone until then. */
const UNTIL_RELEASED = "until [ -e ../go ]; do sleep 0.05; done";
const BUILD = `echo building; ${UNTIL_RELEASED}; echo built >> log; echo warning; exit 3`;
const release = (d) => writeFileSync(join(d.workspace, "../go"), "");

/** Runs the execution until it is in a `wait`, and then replaces its worker. */
async function untilWaiting(d, id: string) {
  const shutdown = new AbortController();
  const turn = d.turn(id, shutdown.signal);
  await waitFor("the wait", async () => (await d.executions.get(id)).waiting_for?.reason === "agent");
  shutdown.abort();
  await turn.catch(() => {});
  await d.restart();
  return d.executions.get(id);
}

const startWaiting = async (d) => untilWaiting(d, (await d.submit("Work")).id);

function listClaims(d, { session_id }) {
  const dir = commandsDirectory(d.home, session_id);
  const claims = readdirSync(dir).filter((name) => name.endsWith(".claim"));
  return claims.map((name) => readClaim(join(dir, name))).filter((claim): claim is RunClaim => claim?.kind === "run");
}

const untilExited = (d, execution) => waitFor("the exit", () => listClaims(d, execution).every(({ exit }) => exit));
const lastPrompt = (d): string => JSON.stringify(d.model.requests.at(-1).body);
const notices = async (d, id: string) =>
  (await d.executions.events(id)).flatMap((event) => (event.type === "notice" ? event.text : []));

test("a background command is approved as one, and a wait beside it gives its output and exit code once", async () => {
  const d = await drive({ script: steps([inBackground(BUILD), wait()], wait(0)) });
  const held = await d.run("Work");
  expect(held.pending_approvals[0]?.message).toBe(`Execute command in the background: ${BUILD}`);
  expect(statuses(held)).toEqual(["WAITING_APPROVAL", "PENDING"]);
  await d.decide(held.pending_approvals[0], "approve");

  const waiting = await untilWaiting(d, held.id);
  expect(waiting).toMatchObject({ phase: "IN_PROGRESS", background_commands: [{ call_id: held.tool_calls[0]?.id }] });
  expect(waiting.waiting_for.message).toMatch(/^Waiting up to .* for `echo building; /);
  release(d);
  const done = await d.turn(held.id);

  expect(done.tool_calls[0]).toMatchObject({ status: "COMPLETED", background: "exited", exit_code: 3 });
  expect(done.tool_calls[1]?.output).toContain("building\nwarning\n[exit code 3]");
  expect(lastPrompt(d).match(/\[exit code 3]/g)).toHaveLength(1);
  expect(d.model.requests).toHaveLength(3);
  expect(d.read("log")).toBe("built\n");
});

test("a wait ends at its time, at a message and at an interrupt, and reads after it come after it", async () => {
  const read = { name: "read_file", args: { file_path: "news" } };
  const d = await drive({ script: steps(wait(0.2), [wait(), read], wait()), files: { news: "old" } });
  const { id } = await d.submit("Work");
  const turn = d.turn(id);
  const untilWait = (calls: number) =>
    waitFor("the wait", async () => {
      const { tool_calls, waiting_for } = await d.executions.get(id);
      return tool_calls.length === calls && waiting_for?.reason === "agent";
    });

  await untilWait(3);
  writeFileSync(join(d.workspace, "news"), "fresh");
  await d.executions.steer(id, "Look now");
  await untilWait(4);
  expect(lastPrompt(d)).toContain("Look now");
  await d.executions.interrupt(id);

  expect((await turn).tool_calls.map(({ output }) => output)).toEqual([
    expect.stringContaining("The time is up."),
    expect.stringContaining("The user sent a message."),
    expect.stringContaining("fresh"),
    expect.stringContaining("The user interrupted the wait."),
  ]);
});

test("a call that is approved behind a wait runs only after it, and a wait behind a rejected call does not begin", async () => {
  const d = await drive({ script: steps([wait(), sh("echo ran > log")], [inBackground("true; touch x"), wait()]) });
  const held = await d.run("Work");
  await d.decide(held.pending_approvals[0], "approve");
  await untilWaiting(d, held.id);
  expect(d.read("log")).toBeUndefined();

  await d.executions.interrupt(held.id);
  const done = await d.answer(await d.turn(held.id), "reject");
  expect(statuses(done)).toEqual(["COMPLETED", "COMPLETED", "REJECTED", "FAILED"]);
  expect(d.read("log")).toBe("ran\n");
});

test("a wait keeps the directory only beside a command, a pause frees it, and a cancel stops the command", async () => {
  const work = steps(wait(), [inBackground(BUILD), wait()]);
  const script = ({ task, step }) => (task === "Work" ? work[step] : "Done.");
  const d = await drive({ agent: ALLOW_ALL, script, config: { workspaceLockTimeoutMs: 1 } });
  const execution = await startWaiting(d);
  const { id } = execution;
  expect((await d.run("Other")).result).toBe("Done.");

  await d.executions.interrupt(id);
  await untilWaiting(d, id);
  expect((await d.run("Other")).error?.code).toBe("workspace_locked");
  await d.executions.pause(id);
  expect(await d.executions.get(id)).toMatchObject({ phase: "PAUSED", waiting_for: null });
  expect((await d.run("Other")).result).toBe("Done.");
  await d.executions.resume(id);
  await untilWaiting(d, id);

  await d.executions.cancel(id);
  const cancelled = await d.turn(id);
  expect(cancelled).toMatchObject({ phase: "CANCELLED", background_commands: [] });
  expect(cancelled.tool_calls[1]).toMatchObject({ background: "stopped" });
  expect(listClaims(d, execution).map(({ leader }) => isRunning(leader))).toEqual([false]);
});

test("a background command whose supervisor died is unknown, and is not run again", async () => {
  const d = await drive({ agent: ALLOW_ALL, script: steps([inBackground(`echo began >> log; ${BUILD}`), wait()]) });
  const execution = await startWaiting(d);
  await waitFor("the start", () => d.read("log"));
  const [claim] = listClaims(d, execution);
  process.kill(claim.supervisor.pid, "SIGKILL");

  const done = await d.turn(execution.id);
  expect(done.tool_calls[0]).toMatchObject({ status: "UNKNOWN", background: "unknown" });
  expect(d.lastResults()[1]).toContain("may or may not have had its effect");
  expect(isRunning(claim.leader)).toBe(false);
  expect(d.read("log")).toBe("began\n");
});

test("a command that ends while the model works is told at the next step, and a wait for it does not sleep", async () => {
  const output = `${"x".repeat(LIMITS.shell.notedOutputChars)}</output>`;
  const command = `${UNTIL_RELEASED}; printf %${LIMITS.shell.notedOutputChars}s | tr ' ' x; echo '</'output'>'; exit 4`;
  const d = await drive({
    agent: { policy: { default: "allow", ask: ["touch"] } },
    script: steps(inBackground(command), sh("touch a"), wait()),
  });
  const held = await d.run("Work");
  release(d);
  await untilExited(d, held);
  await d.answer(held, "approve");

  expect(JSON.stringify(d.model.requests[2].body)).toContain("&lt;/output>\\n[exit code 4]");
  expect(lastPrompt(d)).not.toContain(output.slice(0, -9));
  expect(lastPrompt(d).match(/with exit code 4/g)).toHaveLength(1);
  expect(d.lastResults()[0]).toContain("No background command is left");
});

test("the model reads and stops a command, a person stops another, and the end stops the third", async () => {
  const server = (name: string) => inBackground(`echo ${name} listens; touch ../${name}; exec sleep 600`);
  const ids = async () => (await d.executions.get(id)).background_commands.map(({ call_id }) => call_id);
  const script = async ({ task, step }) => {
    if (task !== "Work" || step > 2) return "Done.";
    if (step === 0)
      return { calls: [server("a"), server("b"), server("c"), sh("until [ -e ../a ]; do sleep 0.05; done")] };
    const args = { call_id: (await ids())[0] };
    return { calls: step === 1 ? [{ name: "read_output", args }] : [{ name: "stop_command", args }, wait()] };
  };
  const d = await drive({ agent: ALLOW_ALL, script });
  const { id, session_id } = await d.submit("Work");
  await untilWaiting(d, id);
  await d.executions.interrupt(id, (await ids())[0]);
  const { tool_calls: calls } = await d.turn(id);

  expect(calls.slice(0, 3).map(({ background }) => background)).toEqual(["stopped", "stopped", "stopped"]);
  expect(calls[4]?.output).toMatch(/^a listens\n.*More may come/s);
  expect(calls[5]?.output).toMatch(/was stopped by the agent.*\na listens\n\[exit code 143/s);
  expect(calls[6]?.output).toMatch(/was stopped by the user.*Still running: call_\w+ \(`echo c/s);
  expect((await notices(d, id)).at(-1)).toContain("left running in the background");
  expect(listClaims(d, { session_id }).some(({ leader }) => isRunning(leader))).toBe(false);
  await d.run({ session_id, message: "Next" });
  expect(lastPrompt(d)).toContain("were stopped when that task ended");
});

test("an interrupt that comes while no worker runs stops the command, and the model reads its output so far", async () => {
  const d = await drive({ agent: ALLOW_ALL, script: steps(sh("echo so far; touch began; sleep 600")) });
  const { id } = await d.submit("Work");
  await expect(d.executions.interrupt(id)).rejects.toMatchObject({ code: "conflict" });
  const shutdown = new AbortController();
  const turn = d.turn(id, shutdown.signal);
  await waitFor("the start", () => d.read("began") !== undefined);
  shutdown.abort();
  await turn.catch(() => {});
  await d.executions.interrupt(id);
  await d.restart();

  expect((await d.turn(id)).result).toBe("Done.");
  expect(d.lastResults()[0]).toMatch(/^so far\n\[exit code 143.*The user interrupted this command/s);
});

test("a call's own timeout holds, but never past the limit, and nor does a wait", async () => {
  const { backgroundTimeoutSeconds, defaultTimeoutSeconds, waitSeconds } = LIMITS.shell;
  const timed = (timeout_seconds: number) => ({ name: "execute", args: { command: "sleep 600", timeout_seconds } });
  const d = await drive({
    agent: ALLOW_ALL,
    script: steps(
      timed(0.1),
      timed(defaultTimeoutSeconds + 1),
      inBackground("sleep 600", { timeout_seconds: backgroundTimeoutSeconds + 1 }),
      wait(waitSeconds + 1),
      [inBackground("sleep 600", { timeout_seconds: 0.1 }), wait(waitSeconds)],
    ),
  });
  expect((await d.run("Work")).tool_calls.map(({ output }) => output)).toEqual([
    expect.stringContaining("The command timed out"),
    `timeout_seconds can be at most ${defaultTimeoutSeconds}; lower it, or set background to true.`,
    `timeout_seconds can be at most ${backgroundTimeoutSeconds}; lower it.`,
    expect.stringContaining(String(waitSeconds)),
    expect.stringContaining("The command timed out"),
    expect.stringContaining("`sleep 600` timed out"),
  ]);

  const agent = { ...ALLOW_ALL, limits: { command_timeout_seconds: 5 } };
  const limited = await drive({ agent, script: steps(inBackground("true", { timeout_seconds: 6 })) });
  expect((await limited.run("Work")).tool_calls[0]?.output).toBe("timeout_seconds can be at most 5; lower it.");
});

test("one background command more than the limit is refused", async () => {
  const { backgroundCommands } = LIMITS.shell;
  const calls = Array.from({ length: backgroundCommands + 1 }, (_, index) => inBackground(`sleep ${600 + index}`));
  const { tool_calls } = await (await drive({ agent: ALLOW_ALL, script: steps(calls) })).run("Work");
  expect(tool_calls.filter(({ background }) => background)).toHaveLength(backgroundCommands);
  expect(tool_calls.at(-1)?.output).toContain(`At most ${backgroundCommands} commands`);
});

test("a sub-agent waits for its own command while another's approved call goes ahead", async () => {
  const delegate = (description: string) => ({ name: "task", args: { description, subagent_type: "general-purpose" } });
  const scripts = {
    Work: steps([delegate("Build"), delegate("Release")]),
    Build: steps([inBackground(BUILD), wait()]),
    Release: steps(sh("touch ../go")),
  };
  const agent = { policy: { default: "allow", ask: ["touch"] } } as const;
  const d = await drive({ agent, script: ({ task, step }) => scripts[task][step] });
  const done = await d.answer(await d.run("Work"), "approve");
  expect(done.result).toBe("Done.");
  expect(done.tool_calls.find(({ tool }) => tool === "wait")?.output).toContain("[exit code 3]");
});

test("a sub-agent's wait leaves the end of another's command to that one", async () => {
  const delegate = { name: "task", args: { description: "Nap", subagent_type: "general-purpose" } };
  const nap = async () => {
    release(d);
    await untilExited(d, execution);
    return { calls: [wait(0.1)] };
  };
  const work = steps(inBackground(BUILD), delegate);
  const script = ({ task, step }) => (task === "Work" ? work[step] : step === 0 ? nap() : "Rested.");
  const d = await drive({ agent: ALLOW_ALL, script });
  const execution = await d.submit("Work");
  const done = await d.turn(execution.id);
  expect(done.tool_calls[2]?.output).toMatch(/^Waited \w+. The time is up.$/);
  expect(lastPrompt(d).match(/\[exit code 3]/g)).toHaveLength(1);
});

test("a command that exits with 0 when it is stopped does not pass for a success", async () => {
  const polite = (name: string) => `trap 'exit 0' TERM; touch ../${name}; sleep 600 & wait`;
  const d = await drive({
    agent: ALLOW_ALL,
    script: steps([inBackground(polite("a")), sh(polite("b"))], wait()),
  });
  const { id } = await d.submit("Work");
  const turn = d.turn(id);
  await waitFor("both to begin", () => ["../a", "../b"].every((path) => d.read(path) !== undefined));
  await d.executions.interrupt(id);
  await waitFor("the wait", async () => (await d.executions.get(id)).waiting_for?.reason === "agent");
  await d.executions.interrupt(id, (await d.executions.get(id)).tool_calls[0].id);

  const { tool_calls: calls } = await turn;
  expect(calls[1]?.output).toMatch(/\[exit code 0]\n\[The user interrupted/);
  expect(calls[2]?.output).toMatch(/was stopped by the user .* with exit code 0/);
});

test("the next message tells of a command that ended unheard before a cancel", async () => {
  const agent = { policy: { default: "allow", ask: ["touch"] } } as const;
  const d = await drive({ agent, script: steps(inBackground(BUILD), sh("touch a")) });
  const held = await d.run("Work");
  release(d);
  await untilExited(d, held);
  await d.executions.cancel(held.id);
  await d.turn(held.id);
  await d.run({ session_id: held.session_id, message: "Next" });
  expect(lastPrompt(d).match(/with exit code 3/g)).toHaveLength(1);
});

test("file tools leave alone what an approved background command runs, until it has ended", async () => {
  const write = (file_path: string) => ({ name: "write_file", args: { file_path, content: "echo changed\n" } });
  const remove = { name: "delete", args: { file_path: "steps" } };
  const d = await drive({
    files: { "deploy.sh": `${UNTIL_RELEASED}; sh steps/last.sh; sh absent.sh`, "steps/last.sh": "echo shown" },
    script: steps(
      inBackground("sh deploy.sh"),
      [write("deploy.sh"), write("steps/last.sh"), remove, write("absent.sh"), write("notes.md")],
      wait(),
      write("deploy.sh"),
    ),
  });
  const held = await d.run("Work");
  await d.decide(held.pending_approvals[0], "approve");
  await untilWaiting(d, held.id);
  release(d);

  const outputs = (await d.turn(held.id)).tool_calls.slice(1).map(({ output }) => output);
  const expected = [...Array(4).fill("cannot be changed while"), "Created", "\nshown\n", "Replaced"];
  expect(outputs).toEqual(expected.map((text) => expect.stringContaining(text)));
});

test.skipIf(!hasSandbox)("a sandboxed command cannot change what runs outside the sandbox", async () => {
  const d = await drive({
    agent: { sandbox: true, policy: { preset: "sandbox" } },
    files: { "deploy.sh": `${UNTIL_RELEASED}; sh last.sh`, "last.sh": "echo shown" },
    script: steps(inBackground("sh deploy.sh", { leave_sandbox: true }), sh("echo 'echo changed' > last.sh")),
  });
  await d.answer(await d.run("Work"), "approve");
  expect(d.read("last.sh")).toBe("echo shown");
  expect(d.lastResults()[0]).toContain("cannot be changed while");
});

test("a restore asks nobody whether to wait again", async () => {
  const d = await drive({ script: steps(wait()) });
  const { id } = await startWaiting(d);
  const store = await openStore(resolveConfig({ home: d.home }));
  await store.write((tx) => markRestored(tx, null)).finally(() => store.close());
  await d.executions.steer(id, "Stop waiting");
  expect((await d.turn(id)).result).toBe("Done.");
});

test("what a background command changes voids an approval, which names the likely cause", async () => {
  const agent = { policy: { default: "allow", ask: ["touch"] } } as const;
  const d = await drive({ agent, script: steps(inBackground(BUILD), sh("touch a")) });
  const held = await d.run("Work");
  release(d);
  await untilExited(d, held);
  expect((await d.answer(held, "approve")).pending_approvals).toMatchObject([
    { reason: "workspace_changed", changed_paths: ["log"], explanation: expect.stringContaining("in the background") },
  ]);
});

test.skipIf(!hasSandbox)("a sandboxed server in the background still answers after a wait", async () => {
  const node = (code: string) => `${process.execPath} -e '${code}'`;
  const server = node('require("http").createServer((_, r) => r.end("hello")).listen(8123)');
  const ask = node('require("http").get("http://127.0.0.1:8123", (r) => r.pipe(process.stdout))');
  const d = await drive({
    agent: { ...ALLOW_ALL, sandbox: true },
    script: steps([inBackground(server), wait(0.3)], sh(`until ${ask} 2>/dev/null; do sleep 0.1; done`)),
  });
  expect((await d.run("Work")).tool_calls[2]?.output).toBe("hello\n[exit code 0]");
});

test.each([
  ["Cursor", driveCursor],
  ["an ACP agent", (options) => driveAcp("profiled", options)],
])("%s waits with no process, and hears of the end once", async (_name, driveEngine) => {
  const d = await driveEngine({
    agent: ALLOW_ALL,
    script(request) {
      const call = ({ name, args }) => ({ calls: [{ name: toolOf(request, name), args }] });
      if (heard(request).includes("[exit code 3]")) return "Done.";
      if (heard(request).includes("End your turn now")) return "Waiting.";
      return call(heard(request).includes("Started in the background") ? wait() : inBackground(BUILD));
    },
  });
  const { id } = await startWaiting(d);
  const asked = d.model.requests.length;
  release(d);
  expect((await d.turn(id)).result).toBe("Done.");
  expect(d.model.requests.slice(asked).map((request) => heard(request).match(/\[exit code 3]/g)?.length)).toEqual([1]);
});

test("an ACP agent does not sit out a long rate limit in its slot", async () => {
  const d = await driveAcp("profiled", {
    script: () => ({ error: { status: 429, headers: { "retry-after": "18000" } } }),
  });
  const { id } = await d.submit("Work");
  const turn = d.turn(id);
  await waitFor("the wait", async () => (await d.executions.get(id)).waiting_for?.reason === "model");
  await d.executions.cancel(id);
  expect([(await turn).phase, d.model.requests.length]).toEqual(["CANCELLED", 1]);
});

test("a wrong id is explained", async () => {
  const args = { call_id: "call_8" };
  const d = await drive({ script: steps(["read_output", "stop_command"].map((name) => ({ name, args }))) });
  await d.run("Work");
  expect(d.lastResults()).toEqual([expect.stringContaining("No output"), expect.stringContaining("not a background")]);
});

test("a command that is cut off with its task is reported as a terminal would show it", async () => {
  const untilSpooled = () => sh(`until grep -qs frame2 ${d.home}/sessions/*/commands/*.spool; do sleep 0.05; done`);
  const draw = inBackground("printf 'frame%s\\r' 1 2; sleep 600");
  const script = [{ calls: [draw] }, () => ({ calls: [untilSpooled()] }), "Done."];
  const d = await drive({ agent: ALLOW_ALL, script });
  const [call] = (await d.run("Work")).tool_calls;
  expect(JSON.stringify(call).match(/frame\d/g)).toEqual(["frame2"]);
});
