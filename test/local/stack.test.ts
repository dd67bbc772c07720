import { cpSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createClient } from "../../src/client/index.js";
import { connect } from "../../src/local/connect.js";
import { isServiceUp, SERVICE_NAMES, writeRecord } from "../../src/local/records.js";
import { isRunning } from "../../src/os/processes.js";
import { startScriptedModel } from "../../src/testing/scripted-model/server.js";
import { afterThisTest, startProcess, startTemporal, testPort, waitFor } from "../support/index.js";
import { expectOneSentence, localHome, startStranger } from "./local-home.js";

async function modelFor(script) {
  const model = await startScriptedModel(script);
  afterThisTest(model.close);
  return model;
}

test("commands that come at once start one stack, around busy default ports, and `down` leaves nothing", async () => {
  const strangers = await Promise.all([7233, 7234].map(startStranger));
  const local = localHome();
  const replies = await Promise.all([1, 2, 3].map(() => local.json(["up"])));

  const token = readFileSync(join(local.home, "token"), "utf8").trim();
  const { url } = local.record();
  expect(replies).toEqual(Array(3).fill({ kind: "managed", url, inbox: `${url}/#token=${token}` }));
  await waitFor("one keeper and its three services", () => local.processes().length === 4);
  expect(statSync(local.home).mode & 0o777).toBe(0o700);
  expect(statSync(join(local.home, "token")).mode & 0o777).toBe(0o600);
  expect(strangers.flatMap((stranger) => stranger?.received ?? [])).toEqual([]);

  expectOneSentence(await local.cli(["up"], { HOLDFAST_TASK_QUEUE: "other" }), /another HOLDFAST_TASK_QUEUE/);
  const elsewhere = `http://127.0.0.1:${await testPort()}`;
  expectOneSentence(await local.cli(["up"], { HOLDFAST_URL: elsewhere }), /is running at .*not at HOLDFAST_URL/);

  const { checks } = await local.json(["doctor"]);
  expect(checks).toContainEqual({ name: "stack", status: "ok", detail: expect.stringContaining(url) });

  const copy = localHome();
  cpSync(local.home, copy.home, { recursive: true });
  expect(await copy.json(["down"])).toEqual({ stopped: false });

  expect(await local.json(["down"])).toEqual({ stopped: true });
  expect(local.processes()).toEqual([]);
  expect(await local.json(["down"])).toEqual({ stopped: false });
});

test("a stack comes back after a reboot, a dead service and a dead keeper, reaches no stranger, and ends with its home", async () => {
  // Records whose pids and port now belong to others.
  const local = localHome();
  const bystander = startProcess("sleep", ["600"]);
  const port = await testPort();
  const stranger = await startStranger(port);
  const stale = { pid: bystander.pid, start: "another-boot/1" };
  const url = `http://127.0.0.1:${port}`;
  const pieces = Object.fromEntries(SERVICE_NAMES.map((name) => [name, { process: stale, ready: true }]));
  writeRecord(local.home, "stack", { keeper: stale, started: true, url, pieces });
  writeRecord(local.home, `server-${port}`, { url, process: stale });
  // A first start of Temporal that the reboot cut short.
  writeFileSync(join(local.home, "local/temporal.db"), "");
  writeFileSync(join(local.home, "local/temporal.db.unfinished"), "");

  expect(await local.json(["down"])).toEqual({ stopped: false });
  expect((await local.json(["up"])).url).not.toBe(url);
  expect(bystander.isRunning()).toBe(true);
  expect(stranger.received).toEqual([]);

  const before = local.record();
  for (const name of SERVICE_NAMES) process.kill(before.pieces[name].process.pid, "SIGKILL");
  await waitFor("every service to run again", () =>
    SERVICE_NAMES.every((name) => {
      const service = local.record().pieces[name];
      return isServiceUp(service) && service.process.pid !== before.pieces[name].process.pid;
    }),
  );
  expect(local.record().keeper).toEqual(before.keeper);

  const orphaned = local.record();
  process.kill(orphaned.keeper.pid, "SIGKILL");
  await local.json(["up"]);
  expect(SERVICE_NAMES.filter((name) => isRunning(orphaned.pieces[name].process))).toEqual([]);
  expect(local.processes()).toHaveLength(4);

  rmSync(local.home, { recursive: true, maxRetries: 5 });
  await waitFor("the stack to end", () => local.processes().length === 0);
});

test("a stack of another build is replaced with its settings, and one of a later release is kept", async () => {
  const local = localHome({ HOLDFAST_TASK_QUEUE: "mine" });
  await local.json(["up"]);
  const first = local.record();
  writeRecord(local.home, "stack", { ...first, install: { ...first.install, build: "other", version: "999.0.0" } });
  await local.json(["up"]);
  expect(local.record().keeper).toEqual(first.keeper);

  writeRecord(local.home, "stack", { ...first, install: { ...first.install, build: "other" } });
  expectOneSentence(await local.cli(["up"], { HOLDFAST_TASK_QUEUE: "" }), /restarted.*another HOLDFAST_TASK_QUEUE/);
  await local.json(["up"]);
  expect(isRunning(first.keeper)).toBe(false);
  expect(local.record().install).toEqual(first.install);
  expect(local.processes()).toHaveLength(4);
});

test("a held run survives `down`, sends nothing to whoever takes the port, and is continued only with its key", async () => {
  const model = await modelFor([{ calls: [{ name: "execute", args: { command: "echo once >> log" } }] }, "Done."]);
  const local = localHome({ HOLDFAST_URL: `http://127.0.0.1:${await testPort()}` });
  // The stack is started from a shell that has no key.
  await local.json(["up"]);
  expect((await local.cli(["run", "log it", "--model", "openai:gpt-4.1"], model.environment("openai"))).code).toBe(3);
  const earlier = await connect(local.env);
  await local.json(["down"]);

  const stranger = await startStranger(Number(new URL(earlier.url).port));
  await expect(createClient(earlier).me()).rejects.toMatchObject({ code: "unreachable" });
  expect(stranger.received).toEqual([]);

  const anyPort = { HOLDFAST_URL: "" };
  const [approval] = (await local.json(["approvals"], anyPort)).items;
  const client = createClient(await connect({ ...local.env, ...anyPort }));
  await client.approvals.decide(approval.id, { action: "approve", binding: approval.binding });
  await waitFor(
    "the run to end",
    async () => (await client.executions.get(approval.execution_id)).phase === "COMPLETED",
  );
  expect(readFileSync(join(local.cwd, "log"), "utf8")).toBe("once\n");
  expect(model.requests).toHaveLength(2);

  const more = ["run", "--session", approval.session_id, "more"];
  const shellWith = (provider) => ({ ...anyPort, ...model.environment(provider) });
  expectOneSentence(await local.cli(more, anyPort), /set OPENAI_API_KEY/);
  expectOneSentence(await local.cli(more, shellWith("anthropic")), /set OPENAI_API_KEY/);
  expectOneSentence(
    await local.cli([...more, "--model", "anthropic:any"], shellWith("openai")),
    /set ANTHROPIC_API_KEY/,
  );
  expect((await client.executions.list()).items).toHaveLength(1);
});

test("two homes on one Temporal server each work only their own runs", async () => {
  const temporal = await startTemporal();
  const model = await modelFor(({ task }) => `Answer to ${task}`);
  const homes = [1, 2].map(() => localHome({ TEMPORAL_ADDRESS: temporal.address, ...model.environment() }));
  const runs = await Promise.all(homes.map((local, index) => local.cli(["run", `task ${index}`])));

  expect(runs).toMatchObject([0, 1].map((n) => ({ code: 0, stdout: expect.stringContaining(`Answer to task ${n}`) })));
  const queues = homes.map(({ home }) => readFileSync(join(home, "local/task-queue"), "utf8").trim());
  expect(new Set(queues).size).toBe(2);
  for (const [index, local] of homes.entries()) {
    expect(Object.keys(local.record().pieces).sort()).toEqual(["server", "worker"]);
    expect(readFileSync(join(local.home, "logs/worker.log"), "utf8")).toContain(queues[index]);
  }
});

test("a server and a worker started by hand need only a home and Temporal, and commands then start nothing", async () => {
  const temporal = await startTemporal();
  const model = await modelFor(["Done by hand."]);
  const local = localHome();
  const url = `http://127.0.0.1:${await testPort()}`;
  const server = local.start(["server"], { TEMPORAL_ADDRESS: temporal.address, HOLDFAST_URL: url });
  const worker = local.start(["worker"], { TEMPORAL_ADDRESS: temporal.address });
  await Promise.all([server.waitForOutput("server.started"), worker.waitForOutput("runner.started")]);

  expect(await local.json(["up"])).toMatchObject({ kind: "local", url });
  expect((await local.cli(["run", "task"], model.environment())).stdout).toContain("Done by hand.");
  expect(local.record()).toBeUndefined();

  const lines = worker.output.stdout.trim().split("\n");
  const started = lines.map((line) => JSON.parse(line)).find(({ msg }) => msg === "runner.started");
  expect(started.manifest).toEqual(await local.json(["manifest"]));

  expect(await local.json(["down"])).toEqual({ stopped: false });
  await Promise.all([server.kill("SIGTERM"), worker.kill("SIGTERM")]);
  expect([server.child.exitCode, worker.child.exitCode]).toEqual([0, 0]);
});
