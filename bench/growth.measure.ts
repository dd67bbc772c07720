import { once } from "node:events";
import { readFileSync } from "node:fs";
import { get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { GCProfiler, getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { everyItem } from "../src/client/index.js";
import { resolveConfig } from "../src/config/runner-config.js";
import { readDiff } from "../src/control/review/read.js";
import { findRunningServers } from "../src/local/records.js";
import { recordAudit } from "../src/store/audit.js";
import { toExecutionRef, writeExecution } from "../src/store/locked-execution.js";
import { openStore } from "../src/store/open.js";
import { actor, reviewRig } from "../test/control/review/rig.js";
import { filler, keyed, times } from "../test/limits/trial.js";
import { withTemporal } from "../test/server/plane.js";
import { afterThisTest, startTestStack } from "../test/support/index.js";
import { ALLOW_ALL, drive, sh } from "../test/turn/driver.js";
import { printTarget } from "./support/figures.js";
import { MB, memoryOf } from "./support/usage.js";

const { startPlane, temporal } = withTemporal();

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

const LINE = "export const value = compute(first, second) + 123;\n";
const sourceText = (bytes: number): string => LINE.repeat(bytes / LINE.length);

/** Prepares the work, which alone is measured. */
type Job = { usual: number; prepare(size: number): Promise<() => Promise<unknown>> };

/** One execution in which the model makes these calls, one to a reply. */
async function prepareRun(calls: object[], { message = "Go", ...options } = {}) {
  const script = [...calls.map((call) => ({ calls: [call] })), "Done."];
  const driver = await drive({ agent: ALLOW_ALL, script, ...options });
  return async () => {
    const { phase, tool_calls } = await driver.run(message);
    expect([phase, ...tool_calls.map(({ status }) => status)]).toEqual(times(calls.length + 1, () => "COMPLETED"));
  };
}

const JOBS: Record<string, Job> = {
  "files in a workspace, snapshotted and searched": {
    usual: 1000,
    prepare: (size) =>
      prepareRun([sh("touch new"), { name: "grep", args: { pattern: "absent" } }], {
        files: Object.fromEntries(times(size, (index) => [`${index % 100}/${index}.ts`, `${LINE}${index}`])),
      }),
  },
  "changed files, reviewed and discarded": {
    usual: 300,
    async prepare(size) {
      const rig = await reviewRig(keyed(size, sourceText(1000)));
      const run = await rig.start();
      await run.turn("for name in *; do echo $name >> $name; done");
      await run.end();
      return async () => {
        let count = 0;
        for await (const _ of everyItem(({ cursor }) =>
          readDiff(rig.control, actor, run.id, { cursor: cursor ?? undefined }),
        ))
          count++;
        expect(count).toBe(size);
        await run.discard();
      };
    },
  },
  "characters of a message": { usual: 300_000, prepare: (size) => prepareRun([], { message: sourceText(size) }) },
  "bytes of output": { usual: 1.5 * MB, prepare: (size) => prepareRun([sh(`yes a line | head -c ${size}`)]) },
  "bytes of a file, read and edited": {
    usual: MB,
    prepare: (size) =>
      prepareRun(
        [
          { name: "read_file", args: { file_path: "a.ts" } },
          { name: "edit_file", args: { file_path: "a.ts", old_string: "// old", new_string: "// new" } },
        ],
        { files: { "a.ts": `${sourceText(size)}// old\n` } },
      ),
  },
  "characters of a command": {
    usual: 10_000,
    prepare: (size) =>
      prepareRun([sh(`echo ${filler(44)};`.repeat(size / 50))], { agent: { policy: { allow: ["echo"] } } }),
  },
  "rules, over ten commands": {
    usual: 100,
    prepare: (size) =>
      prepareRun(
        times(10, (index) => sh(`echo ${index}`)),
        { agent: { policy: { default: "allow", deny: times(size, (index) => `tool${index} run`) } } },
      ),
  },
  "events replayed": {
    usual: 5000,
    async prepare(size) {
      const plane = await startPlane();
      const execution = await plane.submit();
      await plane.emit(
        execution,
        times(size, () => ({ type: "notice", text: LINE })),
      );
      await plane.complete(execution);
      return async () => {
        let count = 0;
        for await (const _ of plane.owner.executions.events(execution.id)) count++;
        expect(count).toBe(size + 2);
      };
    },
  },
};

/** Of this process, and of the programs that it has waited for, which Linux counts in hundredths of a second. */
function readCpuMs(): number {
  const [childUser, childSystem] = readFileSync("/proc/self/stat", "utf8").split(") ")[1].split(" ").slice(13, 15);
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000 + 10 * (Number(childUser) + Number(childSystem));
}

/** Memory is the peak of this process's heap and buffers above their start. It peaks just before a collection. */
async function measure(work: () => Promise<unknown>) {
  const readBytes = () => getHeapStatistics().used_heap_size + getHeapStatistics().external_memory;
  // Buffers are freed a little after the collection that finds them.
  for (const _ of [1, 2]) await sleep(100, collectGarbage());
  const [profiler, bytesBefore, cpuBefore] = [new GCProfiler(), readBytes(), readCpuMs()];
  profiler.start();
  await work();
  const cpuMs = readCpuMs() - cpuBefore;
  const peaks = profiler
    .stop()
    .statistics.map(({ beforeGC: { heapStatistics: it } }) => it.usedHeapSize + it.externalMemory);
  return { cpuMs, mb: (Math.max(readBytes(), ...peaks) - bytesBefore) / MB };
}

test.for(Object.keys(JOBS))("ten times the %s", async (name) => {
  const { usual, prepare } = JOBS[name];
  // The first run loads and compiles the code.
  await (await prepare(usual))();
  const [small, large] = [await measure(await prepare(usual)), await measure(await prepare(10 * usual))];
  console.log(`\n${usual.toLocaleString("en")} and ${(10 * usual).toLocaleString("en")} ${name}`);
  for (const [key, label] of Object.entries({ cpuMs: "ms of CPU", mb: "MB" })) {
    printTarget(`${small[key].toFixed(0)} to ${large[key].toFixed(0)} ${label}`, large[key] / small[key], {
      atMost: 10,
    });
  }
});

test("twenty unread streams of the largest events and audit entries", async () => {
  const stack = await startTestStack({ worker: false, temporal: temporal() });
  const store = await openStore(resolveConfig({ home: stack.home }));
  afterThisTest(() => store.close());
  const { id, session_id } = await stack.submit("Go");
  const text = filler(16 * MB);
  for (let count = 0; count < 3; count++) {
    await writeExecution(store, toExecutionRef({ id, sessionId: session_id }), (locked) => {
      locked.emit({ type: "notice", text });
      return recordAudit(locked, { orgId: actor.orgId, actorName: actor.name, action: "note", detail: { text } });
    });
  }

  console.log("\nThe control plane's growth under 20 unread streams of 16 MB items");
  for (const [name, path] of Object.entries({ events: `/v1/executions/${id}/events`, audit: "/v1/audit" })) {
    await stack.server.kill();
    await stack.server.start();
    const [
      {
        process: { pid },
      },
    ] = findRunningServers(stack.home);
    const before = memoryOf(pid);
    const headers = { authorization: `Bearer ${stack.token}` };
    const requests = times(20, () => get(stack.url + path, { agent: false, headers }).on("error", () => {}));
    await Promise.all(requests.map((request) => once(request, "response")));
    // Long enough for many of them to get room in turn, and be dropped.
    await sleep(15_000);
    printTarget(`${name}, MB`, (memoryOf(pid, "VmHWM") - before) / MB, { atMost: 200 });
    for (const request of requests) request.destroy();
  }
});
