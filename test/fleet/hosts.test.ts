import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createClient } from "../../src/client/index.js";
import { identifyProcess } from "../../src/os/processes.js";
import { tempDir, testPort, waitFor } from "../support/index.js";
import { ALLOW_ALL, execute, useFleets } from "./fleet.js";
import { query } from "./postgres.js";
import { startS3 } from "./s3.js";

const { servers, startFleet } = useFleets();
const LONG = { timeout: 400_000 };
const textOf = (path: string) => (existsSync(path) ? readFileSync(path, "utf8") : "");
const until = (path: string) => `until [ -e ${path} ]; do sleep 0.1; done`;
const COMMIT = "git -c user.name=ci -c user.email=ci@localhost commit -q";

function repository() {
  const dir = tempDir({ ".gitignore": "build/\n*.log\n", "tracked.log": "kept", "a.txt": "one\n" });
  execFileSync("sh", ["-c", `git init -q -b main && git add -Af && ${COMMIT} -m first`], { cwd: dir });
  return dir;
}

test(
  "when a host stays away another carries on with its session, and the first is fenced when it returns",
  LONG,
  async () => {
    const [outside, repo] = [tempDir(), repository()];
    const s3 = await startS3();
    const fleet = await startFleet({
      env: { ...s3.environment(), HOLDFAST_HOST_TIMEOUT_MS: "6000" },
      script: [
        execute(
          `echo two >> a.txt && ${COMMIT} -am second && echo new > b.txt && mkdir build && touch build/x && seq 50000`,
        ),
        execute("echo lost > unsaved.txt", `echo $$ >> ${outside}/began; ${until(`${outside}/never`)}`),
        ({ messages }) => ({
          calls: [
            ...execute("git log --format=%s; git status -sb; git remote get-url origin; ls").calls,
            { name: "read_file", args: { file_path: /\/\.holdfast\/\S+\.csv/.exec(messages[0].text)[0] } },
          ],
        }),
        "Done.",
        execute("ls; git log --format=%s"),
        "Forked.",
      ],
    });
    const { client, model } = fleet;
    const first = await fleet.addHost("first");
    const attachments = [{ name: "data.csv", media_type: "text/csv", base64: btoa("x,y") }];
    const run = await fleet.start("Work", { workspace: { repo }, agent: ALLOW_ALL, attachments });
    const pid = Number(await waitFor("the command to begin", () => textOf(join(outside, "began")) || undefined));
    await fleet.waitForExecution(run.id, "at its last command", (it) => it.tool_calls[1]?.status === "COMPLETED");
    const second = await fleet.addHost("second");
    first.freeze();

    const [offer] = await fleet.waitForApprovals(run.id);
    expect(offer).toMatchObject({ reason: "outcome_unknown", cwd: second.workspaceOf(run) });
    first.thaw();
    await waitFor(
      "the stale copy and its command to go",
      () => !existsSync(first.workspaceOf(run)) && !identifyProcess(pid),
    );
    await fleet.decide(offer, "skip");
    const ended = await fleet.waitForPhase(run.id, "COMPLETED");

    expect(textOf(join(outside, "began"))).toBe(`${pid}\n`);
    const { results, messages } = model.requests.at(-1);
    expect(results[0].text).toBe(
      `second\nfirst\n## main...origin/main [ahead 1]\n?? b.txt\n${repo}\na.txt\nb.txt\ntracked.log\n[exit code 0]`,
    );
    expect(results[1].text).toContain("x,y");
    const told = /moved to another host.*Ignored files.*are gone.*echo lost > unsaved\.txt/s;
    expect(messages.map(({ text }) => text)).toContainEqual(expect.stringMatching(told));
    expect(await fleet.noticesOf(run.id)).toContainEqual(expect.stringMatching(told));

    // The control plane has neither host's files.
    expect((await client.executions.output(run.id, ended.tool_calls[0].id, { offset: 288_888 })).text).toBe("50000\n");
    expect((await client.executions.diff(run.id)).items).toMatchObject([
      { path: "a.txt", patch: expect.stringContaining("+two") },
      { path: "b.txt", kind: "added" },
    ]);
    const fork = await client.executions.fork(run.id);
    await client.executions.decideChanges(run.id, { action: "discard", paths: ["b.txt"] });
    expect(existsSync(join(second.workspaceOf(run), "b.txt"))).toBe(false);

    await second.stop();
    // The refusal takes ten seconds, in which the fork can run.
    const refusal = client.executions.decideChanges(run.id, { action: "discard" }).catch((error) => error.message);
    const forked = await fleet.start("Look", { session_id: fork.session_id });
    expect(await fleet.waitForPhase(forked.id, "COMPLETED")).toMatchObject({ result: "Forked." });
    expect(model.requests.at(-1).results[0].text).toBe("a.txt\nb.txt\ntracked.log\nsecond\nfirst\n[exit code 0]");
    expect(await refusal).toMatch(/^Nothing was discarded, because no worker/);

    // Back on the first host, the discard still holds.
    await fleet.waitForPhase((await fleet.start("Look", { session_id: run.session_id })).id, "COMPLETED");
    expect(model.requests.at(-1).results[0].text).toBe("a.txt\ntracked.log\nsecond\nfirst\n[exit code 0]");
    expect(model.refusals).toEqual([]);
  },
);

test("runs that are held or busy before a rolling upgrade finish after it", LONG, async () => {
  const outside = tempDir();
  const fleet = await startFleet({
    env: { HOLDFAST_HOST_TIMEOUT_MS: "30000" },
    script: ({ task, step }) =>
      (task === "held"
        ? [{ calls: [{ name: "write_file", args: { file_path: "plan", content: "ready" } }] }, execute("cat plan; pwd")]
        : [
            execute(`touch ${outside}/began; ${until(`${outside}/go`)}; echo made > result`),
            execute("cat result; pwd"),
          ])[step] ?? "Done.",
  });
  const old = await fleet.addHost("old");
  const [held, busy] = [await fleet.start("held"), await fleet.start("busy", { agent: ALLOW_ALL })];
  const [offer] = await fleet.waitForApprovals(held.id);
  await waitFor("the command to begin", () => existsSync(join(outside, "began")));

  const url = `http://127.0.0.1:${await testPort()}`;
  const plane = fleet.startCli(["server"], {
    env: { HOLDFAST_HOME: tempDir(), HOLDFAST_URL: url, HOLDFAST_TOKEN: fleet.token },
  });
  const [fresh] = await Promise.all([fleet.addHost("fresh"), plane.waitForOutput("server.started")]);
  const drain = fleet.startCli(["drain"], { env: { HOLDFAST_HOME: old.home } });
  await Promise.all([drain.waitForOutput("Waiting for 1 turn"), old.process.waitForOutput("runner.draining")]);
  expect(drain.isRunning()).toBe(true);
  writeFileSync(join(outside, "go"), "");
  expect(await drain.finished).toMatchObject({ code: 0, stdout: expect.stringContaining("is drained") });
  await old.stop();
  const finished = await fleet.waitForPhase(busy.id, "COMPLETED");
  expect(finished.tool_calls).toMatchObject([
    { exit_code: 0 },
    { output: expect.stringContaining(`made\n${fresh.workspaceOf(busy)}\n`) },
  ]);

  await fleet.server.stop();
  const client = createClient({ url, token: fleet.token });
  await client.approvals.decide(offer.id, { action: "approve", binding: offer.binding });
  const ended = await waitFor("the held run to go on", async () => {
    const execution = await client.executions.get(held.id);
    return (execution.ended_at || execution.pending_approvals.length > 0) && execution;
  });
  expect(ended).toMatchObject({
    phase: "COMPLETED",
    tool_calls: [{}, { output: expect.stringContaining(`ready${fresh.workspaceOf(held)}\n`) }],
  });
});

test(
  "a session stays with its host and its command through restarts of the worker and of the database",
  LONG,
  async () => {
    const outside = tempDir();
    const fleet = await startFleet({
      env: { HOLDFAST_HOST_TIMEOUT_MS: "120000" },
      script: [execute(`echo once >> ${outside}/began; ${until(`${outside}/go`)}; echo finished`), "Done."],
    });
    const own = await fleet.addHost("own");
    const run = await fleet.start("Work", { agent: ALLOW_ALL });
    await waitFor("the command to begin", () => existsSync(join(outside, "began")));
    const other = await fleet.addHost("other");

    await own.stop();
    expect((await own.process.finished).code).toBe(0);
    await own.start();
    await servers.postgres.restart();
    writeFileSync(join(outside, "go"), "");
    const ended = await fleet.waitForPhase(run.id, "COMPLETED");
    expect(ended.tool_calls).toMatchObject([{ status: "COMPLETED", output: expect.stringContaining("finished") }]);
    expect(textOf(join(outside, "began"))).toBe("once\n");
    expect(other.log()).not.toContain("turn.started");
    expect([own, other, fleet.server].map((piece) => piece.process.isRunning())).toEqual([true, true, true]);
  },
);

test(
  "an idle worker exits; its managed session moves on, and the one in a user's directory waits for it",
  LONG,
  async () => {
    const fleet = await startFleet({ env: { HOLDFAST_HOST_TIMEOUT_MS: "6000" }, script: [execute("pwd"), "Done."] });
    const [managed, pinned] = [await fleet.start("Work"), await fleet.submit("Work")];
    const idle = await fleet.addHost("idle", { HOLDFAST_IDLE_TIMEOUT_SECONDS: "3" });
    await waitFor("both to be held and the worker gone", async () => {
      if (idle.process.isRunning()) return false;
      // On a slow machine it may have been idle before the first turn came.
      return (await fleet.client.approvals.list()).items.length === 2 || void (await idle.start());
    });
    expect((await idle.process.finished).code).toBe(0);

    const other = await fleet.addHost("other");
    for (const offer of (await fleet.client.approvals.list()).items) await fleet.decide(offer);
    expect((await fleet.waitForPhase(managed.id, "COMPLETED")).tool_calls[0].output).toContain(
      other.workspaceOf(managed),
    );
    await waitFor(
      "the notice",
      async () =>
        (await query(fleet.env.HOLDFAST_DATABASE_URL, "select 1 from events where body like '%which cannot move%'"))[0],
    );
    await fleet.client.executions.cancel(pinned.id);
    expect((await fleet.waitForPhase(pinned.id, "CANCELLED")).tool_calls).toMatchObject([{ status: "CANCELLED" }]);
    expect(existsSync(fleet.workspace)).toBe(true);
  },
);
