// The figures under "Sizing" in docs/deploy.md.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { sh } from "../test/e2e/support.js";
import { query } from "../test/fleet/postgres.js";
import { startTopology } from "../test/fleet/topology.js";
import { waitFor } from "../test/support/index.js";

const STEPS = 100;
const SESSIONS = 20;
const TICK_MS = 10;

const procOf = (pid: number, name: string) => readFileSync(`/proc/${pid}/${name}`, "utf8");
const childrenOf = (pid: number) => procOf(pid, `task/${pid}/children`).split(" ").filter(Boolean).map(Number);
const megabytesOf = (pid: number, field = "Rss") =>
  Math.round(Number(new RegExp(`^${field}: +(\\d+)`, "m").exec(procOf(pid, "smaps_rollup"))[1]) / 1024);
const sum = (numbers: number[]) => numbers.reduce((total, number) => total + number, 0);

/** With its children, living and reaped. */
function cpuMsOf(pid: number): number {
  const ticks = procOf(pid, "stat").split(") ").at(-1).split(" ").slice(11, 15).map(Number);
  return sum(ticks) * TICK_MS + sum(childrenOf(pid).map(cpuMsOf));
}

test("memory, CPU time and storage of the fleet", async () => {
  let thinking = 0;
  let mayAnswer = false;
  const fleet = await startTopology(async ({ task, step }) => {
    if (task === "Hold") {
      thinking++;
      await waitFor("the measurement", () => mayAnswer, { timeoutMs: 600_000 });
      return { calls: [sh("true")] };
    }
    return step < Number(task)
      ? { calls: [sh(`head -c 1536 /dev/urandom | base64 -w0 # ${randomBytes(4).toString("hex")}`)] }
      : "Done.";
  });
  const { client, databaseUrl, controlPlane, workers, waitForExecution } = fleet;
  const [worker, spare] = workers;
  await spare.kill("SIGTERM");
  const [{ directory }] = await query(databaseUrl, "select current_setting('data_directory') as directory");
  const postgres = Number(readFileSync(`${directory}/postmaster.pid`, "utf8").split("\n")[0]);
  const pids = {
    controlPlane: controlPlane.pid,
    worker: worker.pid,
    temporal: fleet.temporal.process.pid,
    objects: fleet.objects.pid,
  };
  const each = (read, of = pids) => Object.fromEntries(Object.entries(of).map(([name, pid]) => [name, read(pid)]));
  const memory = () => ({
    ...each(megabytesOf),
    supervisor: sum(childrenOf(worker.pid).map((pid) => megabytesOf(pid))),
    postgres: sum([postgres, ...childrenOf(postgres)].map((pid) => megabytesOf(pid, "Pss"))),
  });
  const usage = async () => ({
    ...each(cpuMsOf, { ...pids, postgres }),
    databaseBytes: Number((await query(databaseUrl, "select pg_database_size(current_database()) as size"))[0].size),
    homeBytes: Number.parseInt(execFileSync("du", ["-sB1", worker.home], { encoding: "utf8" }), 10),
  });
  async function costOf(count: number, work: () => Promise<unknown>) {
    const before = await usage();
    await work();
    return Object.fromEntries(
      Object.entries(await usage()).map(([name, after]) => [name, (after - before[name]) / count]),
    );
  }
  const untilEnded = async (id: string) => {
    for await (const _ of client.executions.events(id));
    expect((await client.executions.get(id)).phase).toBe("COMPLETED");
  };
  const run = async (steps: number) =>
    untilEnded((await client.executions.create({ message: `${steps}`, agent: { policy: { default: "allow" } } })).id);

  await run(3);
  const figures = {
    idleMegabytes: memory(),
    busyMegabytes: {},
    perStep: await costOf(STEPS, () => run(STEPS)),
    perHeldRun: {},
  };
  figures.perHeldRun = await costOf(SESSIONS, async () => {
    const runs = await Promise.all(
      Array.from({ length: SESSIONS }, () => client.executions.create({ message: "Hold" })),
    );
    await waitFor("every turn to be under way", () => thinking >= SESSIONS, { timeoutMs: 600_000 });
    figures.busyMegabytes = memory();
    mayAnswer = true;
    for (const { id } of runs) await waitForExecution(id, ({ phase }) => phase === "WAITING_FOR_APPROVAL");
  });
  console.log(JSON.stringify(figures, null, 2));
});
