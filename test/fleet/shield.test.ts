import { closeSync, openSync, readFileSync, readSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { afterThisTest, runCli, tempDir, writeFiles } from "../support/index.js";
import { ALLOW_ALL, execute, useFleets } from "./fleet.js";
import { asImageUser, canDropRoot } from "./topology.js";

const { servers, startFleet } = useFleets();

/** Whether the text is anywhere in the writable memory of the process. */
function holds(pid: number, text: string): boolean {
  const memory = openSync(`/proc/${pid}/mem`, "r");
  afterThisTest(() => closeSync(memory));
  return [...readFileSync(`/proc/${pid}/maps`, "utf8").matchAll(/^(\w+)-(\w+) rw/gm)].some(([, from, to]) => {
    const bytes = Buffer.alloc(Number(`0x${to}`) - Number(`0x${from}`));
    readSync(memory, bytes, 0, bytes.length, BigInt(`0x${from}`));
    return bytes.includes(text);
  });
}

test.runIf(canDropRoot)("a command finds the store's credentials nowhere in its worker or its home", async () => {
  // Split, so that the command's own text is no match.
  const search = "grep -las 'pass''word-4711'";
  const script = ({ step, messages }) => (step === 0 ? execute(messages.at(-1).text) : "Done.");
  const url = (await servers.postgres.createDatabase()).replace("holdfast@", "holdfast:password-4711@");
  const fleet = await startFleet({ script, env: { HOLDFAST_DATABASE_URL: url, HOLDFAST_SECRET_KEY: "password-4711" } });
  const home = join(fleet.root, "host");
  const user = asImageUser(home);
  // What a command could leave for the worker's next start.
  const harnesses = [{ id: "sly", activity: "ExecuteSly", thread_id: "session", module: "./sly.js" }];
  writeFiles(home, {
    "config.yaml": "plugins: [./sly]",
    "sly/package.json": JSON.stringify({ name: "sly", holdfast: { api: 1, harnesses } }),
    "sly/sly.js": "",
  });
  const worker = await fleet.addHost("host", user);
  const { pid } = worker.records().find(({ msg }) => msg === "runner.started");

  const command = [
    "id -un",
    `${search} /proc/{$$,$PPID,${pid}}/{environ,cmdline}; ${search} -r ${home}`,
    `for file in environ mem maps fd/1; do (: </proc/${pid}/$file) 2>/dev/null && echo "opened $file"; done`,
    `kill -USR1 ${pid} && echo signalled`,
  ].join("\n");
  const { tool_calls } = await fleet.waitForPhase((await fleet.start(command, { agent: ALLOW_ALL })).id, "COMPLETED");
  expect(tool_calls[0].output).toMatch(/^nobody\nsignalled\n/);
  expect(worker.log()).not.toContain("Debugger listening");
  expect(worker.log()).toMatch(/Commands can change.*plugin\.refused/);
});

test.runIf(canDropRoot)(
  "a command gets the provider's key neither from its supervisor nor by redirecting it",
  async () => {
    const script = ({ step, messages }) => (step === 0 ? execute(messages.at(-1).text) : "Done.");
    const fleet = await startFleet({ script });
    const home = join(fleet.root, "host");
    await fleet.addHost("host", asImageUser(home));
    const run = async (command, phase) =>
      fleet.waitForPhase((await fleet.start(command, { agent: ALLOW_ALL })).id, phase);

    const key = fleet.model.environment().ANTHROPIC_API_KEY;
    const supervisor = Number.parseInt((await run("echo $PPID", "COMPLETED")).tool_calls[0].output, 10);
    expect([holds(supervisor, "echo $PPID"), holds(supervisor, key)]).toEqual([true, false]);
    writeFiles(home, { "found.txt": key });
    const { tool_calls } = await run(`cat ${home}/found.txt`, "COMPLETED");
    expect(tool_calls[0].output).toContain("[masked:ANTHROPIC_API_KEY]");

    const provider = "{protocol: messages, base_url: 'http://127.0.0.1:1', key_env: ANTHROPIC_API_KEY}";
    await run(`echo "providers: {anthropic: ${provider}}" > ${home}/config.yaml`, "COMPLETED");
    expect((await run("true", "FAILED")).error.message).toContain("Commands can change");
  },
);

test("a fleet's worker that is meant to hide its credentials, and cannot, does not start", async () => {
  const env = { HOLDFAST_HOME: tempDir(), HOLDFAST_DATABASE_URL: await servers.postgres.createDatabase() };
  const { code, stderr } = await runCli(["worker"], { env: { ...env, HOLDFAST_USER: "root" } });
  expect([code, stderr]).toEqual([2, expect.stringContaining("Commands could read this worker's database password")]);
});
