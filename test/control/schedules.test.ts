import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadExecution } from "../../src/store/executions.js";
import { recordEnding } from "../../src/store/phases.js";
import { markScheduleDue, updateSchedule } from "../../src/store/schedules.js";
import { read, sh, temporalClient } from "../e2e/support.js";
import { collect, outcomeOf, startPlaneOn, withTemporal } from "../server/plane.js";
import { startTemporal, startTestStack, waitFor } from "../support/index.js";

const { temporal, startPlane } = withTemporal();
const YEARLY = { name: "yearly", cron: "0 9 1 1 *", request: { message: "Tidy up" } };

/** Plays the worker's part in a firing, and waits for the control plane's. */
async function fire(plane, id: string, { until = ["started", "skipped", "failed"] } = {}) {
  plane.clock.aheadMs += 1000;
  await markScheduleDue(plane.store, id, plane.store.now());
  return waitFor("the firing to be dealt with", async () => {
    const schedule = await plane.owner.schedules.get(id);
    return until.includes(schedule.last_due.outcome) && schedule;
  });
}
const latestRun = async (plane) => (await plane.owner.executions.list()).items[0];

test("Temporal fires a schedule with its maker's key and PATH, knows neither, and a held run gets no successor", async () => {
  const stack = await startTestStack({
    temporal: temporal(),
    script: [{ calls: [sh("echo $PATH >> log")] }, "Done."],
    workerEnv: { ANTHROPIC_API_KEY: "", ANTHROPIC_BASE_URL: "" },
  });
  const PATH = `/of-this-shell:${process.env.PATH}`;
  const made = await stack.cli(
    ["schedule", "create", "often", "Confidential task", "--cron", "@every 1s", "--overlap", "allow", "--json"],
    { env: { PATH } },
  );
  const { id } = JSON.parse(made.stdout);
  const [offer] = await waitFor("a run to be held", async () => {
    const { items } = await stack.client.approvals.list();
    return items.length > 0 && items;
  });
  const { runs, last_due } = await waitFor("a firing to be skipped", async () => {
    const schedule = await stack.client.schedules.get("often");
    return schedule.last_due.outcome === "skipped" && schedule;
  });
  const later = await waitFor("a later one to be skipped", async () => {
    const schedule = await stack.client.schedules.get("often");
    return schedule.last_due.outcome === "skipped" && schedule.last_due.at > last_due.at && schedule;
  });
  expect([later.runs.length, later.last_due.at.slice(-5)]).toEqual([runs.length, ".000Z"]);

  const client = await temporalClient(temporal().address);
  const { action, spec, info } = await client.schedule.getHandle(`schedule-${id}`).describe();
  const history = await client.workflow.getHandle(info.recentActions[0].action.workflow.workflowId).fetchHistory();
  const payloads = JSON.stringify(history, (key, value) =>
    key === "data" && typeof value === "string" ? atob(value) : value,
  );
  expect([action.args, spec.intervals[0].every]).toEqual([[id], 1000]);
  expect(payloads).toContain(id);
  expect(payloads).not.toMatch(/Confidential|of-this-shell/);

  expect((await stack.cli(["schedule", "pause", "often"])).stdout).toMatch(/Next +paused/);
  await stack.decide(offer, "approve", { accept_drift: true });
  await stack.waitForPhase(offer.execution_id, "COMPLETED");
  expect(read(stack, "log")).toBe(`${PATH}\n`);
  expect((await stack.cli(["schedule"])).stdout).toMatch(/often.*@every 1s/s);
  await stack.client.schedules.delete("often");
  await expect(client.schedule.getHandle(`schedule-${id}`).describe()).rejects.toThrow();
});

test("times are those of the schedule's zone, and an expression that Temporal cannot use leaves nothing behind", async () => {
  const { owner } = await startPlane();
  const { next_runs } = await owner.schedules.create({ ...YEARLY, time_zone: "asia/tokyo" });
  expect(next_runs.map((time) => time.slice(4))).toEqual(Array(3).fill("-01-01T00:00:00.000Z"));

  const faults = [
    { cron: "61 * * * *" },
    { cron: "soon" },
    { cron: "0 0 30 2 *" },
    { cron: "@daily # note" },
    { time_zone: "Mars/Base" },
    { request: { message: "x", model: "nobody:x" } },
  ];
  const outcomes = [];
  for (const fault of faults)
    outcomes.push(await outcomeOf(owner.schedules.create({ ...YEARLY, name: "bad", ...fault })));
  expect(outcomes).toEqual([...Array(5).fill("invalid_request"), "unknown_provider"]);
  expect(await outcomeOf(owner.schedules.create(YEARLY))).toBe("conflict");
  expect((await owner.schedules.list()).items).toMatchObject([
    { name: "yearly", time_zone: "Asia/Tokyo", last_due: null },
  ]);
});

/** The next three days that fit, from tomorrow on if today's midnight has passed. */
const nextDays = (fits: (day: number, weekday: number) => boolean): string[] =>
  Array.from({ length: 4000 }, (_, ahead) => new Date((Math.floor(Date.now() / 86_400_000) + ahead + 1) * 86_400_000))
    .filter((date) => fits(date.getUTCDate(), date.getUTCDay()))
    .slice(0, 3)
    .map((date) => date.toISOString());

test("Temporal fires on the days on which cron would", async () => {
  const { owner } = await startPlane();
  const expected: Record<string, Parameters<typeof nextDays>[0]> = {
    "0 0 * * 7": (_, weekday) => weekday === 0,
    " 00\t00  *  jan-DEC   Tue,fRi ": (_, weekday) => weekday === 2 || weekday === 5,
    "0 0 * * SAT-SUN": (_, weekday) => weekday === 6 || weekday === 0,
    "0 0 * * 6-0,sun-sun": (_, weekday) => weekday === 6 || weekday === 0,
    "0 0 * * 3-7/2": (_, weekday) => [3, 5, 0].includes(weekday),
    "0 0 * * */3": (_, weekday) => weekday % 3 === 0,
    "0 0 2-20/9 * *": (day) => [2, 11, 20].includes(day),
    "0 0 1,11,21 * MON": (day, weekday) => [1, 11, 21].includes(day) || weekday === 1,
    "0 0 */2 * MON": (day, weekday) => day % 2 === 1 && weekday === 1,
    "0 0 ? * MON": (_, weekday) => weekday === 1,
    "@Midnight": () => true,
    "@weekly": (_, weekday) => weekday === 0,
    "CRON_TZ=Asia/Tokyo 0 9 13 * *": (day) => day === 13,
  };
  for (const [index, [cron, fits]] of Object.entries(expected).entries()) {
    const before = nextDays(fits);
    const { next_runs } = await owner.schedules.create({ ...YEARLY, name: `s${index}`, cron });
    expect([before, nextDays(fits)], cron).toContainEqual(next_runs);
  }
  expect((await owner.schedules.create({ ...YEARLY, cron: "@annually" })).next_runs[0]).toContain("-01-01T00:00");
  for (const cron of ["CRON_TZ=Mars/Base @daily", "TZ=Asia/Tokyo @daily", "@reboot", "0 0 9 * * *", "0 0 9 * * ?"]) {
    const creation = owner.schedules.create({ ...YEARLY, name: "bad", cron, time_zone: "UTC" });
    expect(await outcomeOf(creation)).toBe("invalid_request");
  }
});

test("a schedule that was stored when both kinds of day had to match keeps its days", async () => {
  const { owner, store } = await startPlane();
  const { id } = await owner.schedules.create({ ...YEARLY, cron: "0 0 1-7 * MON" });
  await owner.schedules.pause(id);
  await store.write((tx) => updateSchedule(tx, id, { dialect: "temporal" }));
  const firstMondays = () => nextDays((day, weekday) => day <= 7 && weekday === 1);
  const [before, { next_runs }] = [firstMondays(), await owner.schedules.resume(id)];
  expect([before, firstMondays()]).toContainEqual(next_runs);
});

test("a schedule keeps the agent or instance that it named when the other kind takes the name", async () => {
  const plane = await startPlane();
  const { owner } = plane;
  await owner.agents.create({ name: "shop" });
  const prod = await owner.instances.create({ agent_id: "shop", name: "prod" });
  const create = (agent: string) =>
    owner.schedules.create({ ...YEARLY, name: agent, request: { message: "Go", agent } });
  const schedules = [await create("shop"), await create("prod")];
  const namesake = await owner.instances.create({ agent_id: "shop", name: "shop" });
  await owner.agents.create({ name: "prod" });
  const used = [];
  for (const { id } of schedules) {
    const { runs } = await fire(plane, id);
    used.push((await loadExecution(plane.store, runs[0].execution_id)).instanceId);
  }
  expect(used[0]).not.toBe(namesake.id);
  expect(used[1]).toBe(prod.id);
});

test("`skip` drops a firing, `queue` keeps one however many come, and `replace` cancels the earlier run first", async () => {
  const plane = await startPlane();
  const start = async (overlap) => {
    const { id } = await plane.owner.schedules.create({ ...YEARLY, name: overlap, overlap });
    await fire(plane, id);
    const run = await latestRun(plane);
    await plane.hold(run, "make");
    return { id, run };
  };
  const runsOf = (id, count) =>
    waitFor(`${count} runs`, async () => {
      const { runs } = await plane.owner.schedules.get(id);
      return runs.length >= count && runs.map(({ phase }) => phase);
    });

  const queued = await start("queue");
  for (const _ of [1, 2, 3]) await fire(plane, queued.id, { until: ["pending"] });
  expect(await fire(plane, (await start("skip")).id)).toMatchObject({ last_due: { outcome: "skipped" }, runs: [{}] });
  expect(await runsOf(queued.id, 1)).toEqual(["WAITING_FOR_APPROVAL"]);
  await plane.complete(queued.run);
  expect(await runsOf(queued.id, 2)).toEqual(["PENDING", "COMPLETED"]);
  expect((await plane.owner.schedules.get(queued.id)).last_due.outcome).toBe("started");

  const replaced = await start("replace");
  await fire(plane, replaced.id, { until: ["pending"] });
  await waitFor("the cancel", async () => (await plane.owner.executions.get(replaced.run.id)).requested === "cancel");
  expect(await runsOf(replaced.id, 1)).toHaveLength(1);
  await plane.asWorker(replaced.run, (locked) => recordEnding(locked, { phase: "CANCELLED" }));
  expect(await runsOf(replaced.id, 2)).toEqual(["PENDING", "CANCELLED"]);
});

test("a firing starts one run, though it is repeated and two control planes see it, under the operator's policy", async () => {
  const plane = await startPlane();
  await startPlane({ home: plane.home });
  const { id } = await plane.owner.schedules.create({ ...YEARLY, overlap: "allow" });
  writeFileSync(join(plane.home, "policy.yaml"), 'deny: ["rm"]');
  const { last_due } = await fire(plane, id);
  await markScheduleDue(plane.store, id, last_due.at);
  expect((await fire(plane, id)).runs).toHaveLength(2);
  const inputs = await plane.store.db.selectFrom("executionInputs").select("operatorPolicy").execute();
  expect(inputs).toEqual(Array(2).fill({ operatorPolicy: { deny: ["rm"] } }));
});

test("a schedule can do only what its maker may, when it is made and each time that it fires", async () => {
  const plane = await startPlane();
  const [viewer, submitter, approver, admin] = await Promise.all(
    ["viewer", "submitter", "approver", "admin"].map((role) => plane.person(`${role}-1`, role)),
  );
  const stranger = await plane.person("admin-2", "admin", "org_other");
  const loose = { ...YEARLY, request: { message: "Deploy", agent: { policy: { default: "allow" } } } };
  const refused = [
    () => viewer.schedules.create(YEARLY),
    () => submitter.schedules.create(loose),
    () => submitter.schedules.create({ ...YEARLY, request: { message: "x", environment: { PATH: "/x" } } }),
    () => submitter.schedules.pause("yearly"),
    () => approver.schedules.trigger("yearly"),
    () => approver.schedules.delete("yearly"),
  ];
  const { id } = await admin.schedules.create(loose);
  for (const attempt of refused) expect(await outcomeOf(attempt())).toBe("forbidden");
  expect(await outcomeOf(stranger.schedules.get(id))).toBe("not_found");

  await approver.schedules.pause("yearly");
  await markScheduleDue(plane.store, id, plane.store.now());
  expect(await approver.schedules.resume("yearly")).toMatchObject({ paused: false, last_due: null });
  await admin.schedules.trigger("yearly");
  expect((await waitFor("a run", () => latestRun(plane))).submitted_by).toBe("admin-1");

  await plane.owner.tokens.revoke(admin.tokenId);
  expect((await fire(plane, id)).last_due.error.message).toContain("has no token");
  await plane.person("Admin-1", "submitter");
  expect((await fire(plane, id)).last_due.error.message).toContain("Only an admin may send");
  const actions = (await collect(plane.owner.audit()))
    .map(({ action }) => action)
    .filter((it) => it.endsWith("_schedule"));
  expect(actions).toEqual(["create", "pause", "resume", "trigger"].map((verb) => `${verb}_schedule`));
});

test("a control plane gives a new, empty Temporal the store's schedules", async () => {
  const before = await startPlane();
  const { next_runs } = await before.owner.schedules.create(YEARLY);
  await before.stop();
  const after = await startPlaneOn((await startTemporal()).address, { home: before.home });
  await waitFor("the schedule", async () => (await after.owner.schedules.get("yearly")).next_runs[0] === next_runs[0]);
});
