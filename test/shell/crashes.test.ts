import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";
import { beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { distPath } from "../../src/config/dist.js";
import { processTable } from "../../src/os/processes.js";
import { contextOf, createRig, hasSandbox, isAlive, until, waitFor } from "./rig.js";

const fixture = (name) => fileURLToPath(new URL(`fixtures/${name}`, import.meta.url));
const untilGone = (pid) => until(async () => !(await isAlive(pid)));

function spawnWorker(rig, call) {
  const outfile = join(rig.root, "worker.mjs");
  buildSync({ entryPoints: [fixture("worker.ts")], outfile, bundle: true, platform: "node", format: "esm" });
  const input = JSON.stringify({ scope: rig.scope, call, supervisorPath: distPath("supervisor.js") });
  const child = spawn(process.execPath, [outfile, input], { detached: true, stdio: ["ignore", "pipe", "inherit"] });
  onTestFinished(() => void child.kill("SIGKILL"));
  const exited = once(child, "exit");
  return { child, exited, kill: () => process.kill(-child.pid, "SIGKILL") && exited };
}

describe.for([
  ["without a sandbox", false],
  ["in a sandbox", true],
])("%s", ([_name, sandbox]) => {
  beforeEach(({ skip }) => skip(sandbox && !hasSandbox));

  test("a command survives SIGKILL of its worker's group, and the next worker gets the true outcome", async () => {
    const rig = createRig({ agent: { sandbox } });
    const { execute, newCall } = await rig.worker();
    const call = await newCall(`echo x >> log; ${waitFor("go")}; echo end; exit 7`);
    const worker = spawnWorker(rig, call);
    await until(() => rig.read("log"));
    await worker.kill();

    const recovering = execute.recover(call, contextOf());
    rig.touch("go");
    expect(await recovering).toEqual({ kind: "finished", text: "end\n[exit code 7]", exitCode: 7 });
    await untilGone(rig.claimOf(call).supervisor.pid);
    expect(await execute.run(call, contextOf())).toMatchObject({ exitCode: 7 });
    expect(rig.read("log")).toBe("x\n");
  });

  test("the deadline ends the whole tree with no worker alive", async () => {
    const rig = createRig({ agent: { sandbox, limits: { command_timeout_seconds: 2 } } });
    const { execute, newCall } = await rig.worker();
    const call = await newCall("trap '' TERM; sleep 600 & sleep 600");
    const worker = spawnWorker(rig, call);
    await until(() => rig.claimOf(call));
    await worker.kill();
    await untilGone(rig.claimOf(call).supervisor.pid);
    expect(await rig.processesOf(call)).toEqual([]);
    expect(await execute.recover(call, contextOf())).toMatchObject({
      failed: true,
      text: expect.stringContaining("timed out"),
    });
  });

  test("when the supervisor dies, what is left is ended and the outcome is unknown", async () => {
    const rig = createRig({ agent: { sandbox } });
    const { execute, newCall, run } = await rig.worker();
    const call = await newCall("sleep 600 & echo x >> log; sleep 600");
    const running = execute.run(call, contextOf());
    await until(() => rig.read("log"));
    expect((await rig.processesOf(call)).length).toBeGreaterThan(1);
    process.kill(rig.claimOf(call).supervisor.pid, "SIGKILL");

    expect(await running).toMatchObject({ kind: "unknown" });
    expect(await rig.processesOf(call)).toEqual([]);
    expect(await execute.run(call, contextOf())).toMatchObject({ kind: "unknown" });
    expect(rig.read("log")).toBe("x\n");
    expect(await run("true")).toMatchObject({ exitCode: 0 });
  });

  test("another worker stops an execution's hidden children after the supervisor died, and no others", async () => {
    const rig = createRig({ agent: { sandbox } });
    const { execute, newCall } = await rig.worker();
    const other = await rig.worker({ executionId: "aex_2" });
    const daemon = `perl -MPOSIX -e 'fork and exit; setsid; $SIG{TERM} = "IGNORE"; open F, ">ready"; print F 1; close F; sleep 600'`;
    const clean = process.platform === "linux" ? "env -i" : "";
    const call = await newCall(`${clean} ${daemon} >/dev/null 2>&1; set -m; sleep 600 &`);
    const bystander = await newCall("sleep 600 &");
    await execute.run(call, contextOf());
    await other.execute.run(bystander, contextOf());
    await until(() => rig.read("ready"));
    process.kill(rig.claimOf(call).supervisor.pid, "SIGKILL");
    expect((await rig.processesOf(call)).length).toBeGreaterThan(1);

    await other.shell.stopExecution("ses_1", "aex_1");
    expect(await rig.processesOf(call)).toEqual([]);
    expect(await rig.processesOf(bystander)).not.toEqual([]);
  });
});

test("wherever the supervisor dies, the answer is true and the command runs at most once", async () => {
  const rig = createRig();
  const next = await rig.worker();
  const seen = [];
  for (let step = 1; seen.at(-1) !== "finished 1"; step++) {
    const supervisorPath = join(rig.root, `crash-${step}.cjs`);
    const load = `require(${JSON.stringify(fixture("crash.cjs"))})`;
    writeFileSync(supervisorPath, `${load}(${JSON.stringify(distPath("supervisor.js"))}, ${step});`);
    const call = await next.newCall(`echo x >> log${step}; echo out`);
    const outcome = await (await rig.worker({ supervisorPath })).execute.run(call, contextOf());
    expect(await next.execute.run(call, contextOf())).toEqual(outcome);
    seen.push(`${outcome.kind} ${rig.read(`log${step}`).length / 2}`);
  }
  expect(new Set(seen)).toEqual(new Set(["not_started 0", "unknown 0", "unknown 1", "finished 1"]));
});

test("a turn that lets go leaves the command running, and the next streams only the rest", async () => {
  const rig = createRig();
  const [first, second] = [await rig.worker(), await rig.worker()];
  const call = await first.newCall(`printf 'one \\342\\202'; ${waitFor("go")}; printf '\\254 two'`);
  const before = contextOf();
  const running = first.execute.run(call, before);
  await until(() => before.streamed);
  before.abort();
  await expect(running).rejects.toThrow("let go");
  await first.shell.close();

  rig.touch("go");
  const after = contextOf(before.offset);
  expect((await second.execute.recover(call, after)).text).toBe("one € two\n[exit code 0]");
  expect([before.streamed, after.streamed]).toEqual(["one ", "€ two"]);
});

test("a worker that wakes late cannot start a run that was recovered, revoked or deleted", async () => {
  const rig = createRig();
  const [stale, fresh] = [await rig.worker(), await rig.worker()];
  const [recovered, revoked] = [await stale.newCall("echo x >> log"), await stale.newCall("echo y >> log")];
  expect(await fresh.execute.recover(recovered, contextOf())).toEqual({ kind: "not_started" });
  await fresh.execute.run({ ...recovered, runNumber: 2 }, contextOf());
  expect(await fresh.shell.revoke("ses_1", revoked.id, 1)).toBe(true);
  expect(await fresh.shell.revoke("ses_1", revoked.id, 1)).toBe(true);
  expect(await fresh.shell.revoke("ses_1", recovered.id, 2)).toBe(false);
  await fresh.shell.stopExecution("ses_1", "aex_1");

  for (const call of [recovered, revoked]) {
    expect(await stale.execute.run(call, contextOf())).toEqual({ kind: "not_started" });
  }
  rmSync(rig.commandsDir, { recursive: true });
  await fresh.newCall("makes the directory again");
  expect(await stale.execute.run(recovered, contextOf())).toMatchObject({ kind: "unknown" });
  expect(await fresh.execute.recover({ ...recovered, runNumber: 2 }, contextOf())).toMatchObject({ kind: "unknown" });
  expect(rig.read("log")).toBe("x\n");
});

test("when two starts and a revoke race, all three agree with what happened", async () => {
  const rig = createRig();
  const [a, b] = [await rig.worker(), await rig.worker()];
  await Promise.all([a.run("true"), b.run("true")]);
  const winners = new Set();
  // The revoke comes ever later, until it has both won and lost.
  for (let delayMs = 0; delayMs < 20 || winners.size < 2; delayMs++) {
    const call = await a.newCall(`echo x >> log${delayMs}`);
    const revoke = () => a.shell.revoke("ses_1", call.id, 1);
    const early = delayMs === 0 ? revoke() : undefined;
    const [first, second, neverRan] = await Promise.all([
      a.execute.run(call, contextOf()),
      b.execute.run(call, contextOf()),
      early ?? new Promise((resolve) => setTimeout(resolve, delayMs)).then(revoke),
    ]);
    const expected = neverRan ? ["not_started", "not_started", ""] : ["finished", "finished", "x\n"];
    expect([first.kind, second.kind, rig.read(`log${delayMs}`)]).toEqual(expected);
    winners.add(neverRan);
  }
});

test("cancelling gives a command SIGTERM first, even a stopped one, and leaves only the claim", async () => {
  const rig = createRig();
  const { execute, newCall, shell } = await rig.worker();
  const call = await newCall("trap 'echo bye > log; exit' TERM; echo $$ > pid; kill -STOP $$");
  const running = execute.run(call, contextOf());
  const pid = await rig.pidIn("pid");
  await until(() => execFileSync("ps", ["-o", "stat=", "-p", String(pid)], { encoding: "utf8" }).includes("T"));
  await shell.stopExecution("ses_1", "aex_1");
  await running;
  expect(rig.read("log")).toBe("bye\n");
  expect(readdirSync(rig.commandsDir).sort()).toEqual(["call_1.1.claim", "marks"]);
});

test.each([
  ["after a reboot", (claim, id) => ({ ...claim, boot: "an earlier boot", supervisor: id, leader: id })],
  [
    "within one boot",
    (claim, { pid, start }) => ({ ...claim, supervisor: { pid, start: start - 9 }, leader: { pid, start: start - 9 } }),
  ],
])("a pid that was reused %s is neither waited for nor killed", async (_when, forge) => {
  const rig = createRig();
  const { execute, newCall, shell } = await rig.worker();
  const call = await newCall("true");
  await execute.run(call, contextOf());
  const stranger = spawn("sleep", ["600"], { detached: true });
  onTestFinished(() => void stranger.kill());
  const { exit: _exit, ...claim } = rig.claimOf(call);
  const forged = forge(claim, await processTable.find(stranger.pid));
  writeFileSync(join(rig.commandsDir, "call_1.1.claim"), `${JSON.stringify(forged)}\n`);

  expect(await execute.recover(call, contextOf())).toMatchObject({ kind: "unknown" });
  await shell.stopExecution("ses_1", "aex_1");
  expect(await isAlive(stranger.pid)).toBe(true);
});

test("a claim in the first format is read, and one emptied by a power cut still bars its run", async () => {
  const rig = createRig();
  const { execute, newCall } = await rig.worker();
  const [old, emptied] = [await newCall("echo x > log"), await newCall("echo x > log")];
  writeFileSync(join(rig.commandsDir, "call_1.1.claim"), readFileSync(fixture("version-1.claim")));
  writeFileSync(join(rig.commandsDir, "call_1.1.spool"), "end\n");
  writeFileSync(join(rig.commandsDir, "call_2.1.claim"), "");
  expect(await execute.run(old, contextOf())).toMatchObject({ text: "end\n[exit code 7]" });
  expect(await execute.run(emptied, contextOf())).toMatchObject({ kind: "unknown" });
  expect(rig.read("log")).toBe("");
});

test("SIGTERM makes a supervisor finish its commands and leave, and the worker starts another", async () => {
  const rig = createRig();
  const { run } = await rig.worker();
  const { text } = await run("kill -TERM $PPID; echo $PPID");
  expect(text).toMatch(/^\d+\n\[exit code 0\]$/);
  await untilGone(Number.parseInt(text, 10));
  expect(await run("true")).toMatchObject({ exitCode: 0 });
});

test("a worker that never closes its shell can exit, and its supervisor follows", async () => {
  const rig = createRig();
  const call = await (await rig.worker()).newCall("true");
  expect(await spawnWorker(rig, call).exited).toEqual([0, null]);
  await untilGone(rig.claimOf(call).supervisor.pid);
});

test("deleting the home ends its commands and their supervisor", async () => {
  const rig = createRig({ workspaceName: "project" });
  const call = await (await rig.worker()).newCall("echo $$ > pid; sleep 600");
  const worker = spawnWorker(rig, call);
  const pid = await rig.pidIn("pid");
  const { supervisor } = rig.claimOf(call);
  await worker.kill();
  rmSync(rig.home, { recursive: true });
  await untilGone(supervisor.pid);
  expect([await isAlive(pid), existsSync(rig.home)]).toEqual([false, false]);
});

test.runIf(hasSandbox && process.platform === "linux")(
  "a disk that fills up costs output, but not the exit code",
  () => {
    const rig = createRig({ workspaceName: "project" });
    const outfile = join(rig.root, "worker.mjs");
    buildSync({ entryPoints: [fixture("full-disk.ts")], outfile, bundle: true, platform: "node", format: "esm" });
    const input = JSON.stringify({ scope: rig.scope, supervisorPath: distPath("supervisor.js") });
    const smallHome = ["--dev-bind", "/", "/", "--size", "262144", "--tmpfs", rig.home];
    const output = execFileSync("bwrap", [...smallHome, process.execPath, outfile, input], { encoding: "utf8" });
    const [filling, next] = JSON.parse(output);
    expect(filling.text).toMatch(/The disk may be full.\]\n\[exit code 7\]$/);
    expect(next).toBe("disk_full");
    expect(rig.read("log")).toBe("x\n");
  },
);

test("the next worker finds a background command that has begun, and bars one that has not", async () => {
  const rig = createRig();
  const [first, second] = [await rig.worker(), await rig.worker()];
  const newCall = async (command: string) => {
    const call = await first.newCall(command);
    return { ...call, args: { command, background: true } };
  };
  const [begun, late] = [await newCall("echo begun >> log"), await newCall("echo late >> log")];
  await first.execute.run(begun, contextOf());

  expect(await second.execute.recover(begun, contextOf())).toMatchObject({ background: "running" });
  expect(await second.execute.recover(late, contextOf())).toEqual({ kind: "not_started" });
  expect(await first.execute.run(late, contextOf())).toEqual({ kind: "not_started" });
  await until(() => rig.claimOf(begun).exit);
  expect(rig.read("log")).toBe("begun\n");
});
