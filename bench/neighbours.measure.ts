import { randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { startProcess, type TestStack, writeFiles } from "../test/support/index.js";
import { ALLOW_ALL, startArena, taskOf } from "./support/arena.js";
import { interleave, median, printTarget, quantile, roundsOr } from "./support/figures.js";

const SESSIONS = 20;
const WORK = { steps: 30, command: "echo $N" };
const NOISY_CLIENT = fileURLToPath(new URL("support/noisy-client.mjs", import.meta.url));

/** Makes trouble until the function that it returns is called. */
type Neighbour = () => Promise<() => Promise<unknown>>;

test("20 ordinary sessions beside each kind of neighbour", async () => {
  const { stack } = await startArena();
  const neighbours = await prepareNeighbours(stack);
  await stepTimes(stack);

  const longest: Record<string, number> = {};
  const p95 = await interleave(roundsOr(3), neighbours, async (neighbour, name) => {
    const stop = await neighbour();
    const times = await stepTimes(stack);
    await stop();
    longest[name] = Math.max(longest[name] ?? 0, ...times);
    return quantile(times, 0.95);
  });

  console.log(`\nA step of ${SESSIONS} sessions at the 95th percentile, in ms, and times its quiet value`);
  for (const [name, samples] of Object.entries(p95)) {
    const figures = `${samples.map(Math.round).join(", ")}; longest step ${Math.round(longest[name])}`;
    printTarget(`${name} (${figures})`, median(samples) / median(p95.quiet), { atMost: 2 });
  }
});

/** The time from each command's end to the next one's, as a client that follows the events sees it. */
async function stepTimes(stack: TestStack): Promise<number[]> {
  const times = Array.from({ length: SESSIONS }, async () => {
    const { id } = await submit(stack, WORK);
    const ends: number[] = [];
    for await (const event of stack.client.executions.events(id)) {
      if (event.type === "call.updated" && event.call.status === "COMPLETED") ends.push(performance.now());
    }
    expect(ends).toHaveLength(WORK.steps);
    return ends.slice(1).map((end, index) => end - ends[index]);
  });
  return (await Promise.all(times)).flat();
}

function newWorkspace(stack: TestStack, files = {}): string {
  const path = join(stack.root, "workspaces", randomUUID());
  writeFiles(path, { README: "", ...files });
  return path;
}

const submit = (stack: TestStack, work, { path = newWorkspace(stack), ...request } = {}) =>
  stack.submit(taskOf(work), { workspace: { path }, agent: ALLOW_ALL, ...request });

const shell = (...commands: string[]) => ({
  calls: commands.map((command) => ({ name: "execute", args: { command } })),
});

/** A neighbour that does `trouble` again and again. */
const repeating =
  (trouble: () => Promise<unknown>): Neighbour =>
  async () => {
    let isStopped = false;
    const loop = (async () => {
      while (!isStopped) await trouble();
    })();
    loop.catch(() => {});
    return () => {
      isStopped = true;
      return loop;
    };
  };

async function prepareNeighbours(stack: TestStack): Promise<Record<string, Neighbour>> {
  const { executions, tokens } = stack.client;
  async function finish(work, options?) {
    const { id } = await submit(stack, work, options);
    for await (const _ of executions.events(id));
    expect(await executions.get(id)).toMatchObject({ phase: "COMPLETED", error: null });
    return id;
  }
  const cancel = ({ id }) => executions.cancel(id).then(() => stack.waitForPhase(id, "CANCELLED"));

  /** Runs `meanwhile` while a command holds a directory. */
  const behindCommand =
    (meanwhile: (path: string) => ReturnType<Neighbour>): Neighbour =>
    async () => {
      const path = newWorkspace(stack);
      const first = await submit(stack, shell("sleep 3600"), { path });
      await stack.waitForExecution(first.id, "running", ({ tool_calls }) => tool_calls[0]?.status === "RUNNING");
      const stop = await meanwhile(path);
      return () => stop().then(() => cancel(first));
    };

  // In a process of its own, so that its work does not delay the model and the clients that are timed.
  const { token } = await tokens.create({ name: "neighbour", role: "admin" });
  const client =
    (...args: string[]): Neighbour =>
    async () => {
      const env = { HOLDFAST_URL: stack.url, HOLDFAST_TOKEN: token };
      const noisy = startProcess(process.execPath, [NOISY_CLIENT, ...args], { env });
      await noisy.waitForOutput("started");
      return async () => {
        expect(noisy.isRunning(), noisy.output.stderr).toBe(true);
        noisy.child.kill();
        await noisy.finished;
      };
    };

  const longExecution = await finish({ steps: 300, command: "echo $N; seq 3000" });
  const manyFiles = await finish(shell("for d in $(seq 50); do mkdir $d; seq 1000 | (cd $d; split -l 1 -a 3); done"));
  const sentence = "The quick brown fox jumps over the lazy dog and then runs far away now.";
  const schema = { type: "object", properties: { text: { type: "string", pattern: "^(\\w+\\s?)*$" } } };
  const results = [sentence, "Fine"].map((text) => ({ name: "submit_result", args: { result: { text } } }));
  const log = Array.from(
    { length: 400_000 },
    (_, line) => `${line} GET /${randomUUID()} 200 in 12 ms from the cache\n`,
  );
  const logged = newWorkspace(stack, { "app.log": log.join("") });

  return {
    quiet: async () => async () => {},
    "100 runs wait for one directory": behindCommand(async (path) => {
      const waiting = await Promise.all(Array.from({ length: 100 }, () => submit(stack, shell(), { path })));
      return () => Promise.all(waiting.map(cancel));
    }),
    "waiting runs are cancelled": behindCommand((path) =>
      repeating(async () => {
        const waiting = await submit(stack, shell(), { path });
        await sleep(200);
        await cancel(waiting);
      })(),
    ),
    "a FIFO as .gitignore": repeating(async () =>
      executions.diff(await finish(shell("mkdir sub; mkfifo sub/.gitignore", "touch sub/file"))),
    ),
    "a pattern that backtracks": repeating(() => finish({ calls: results }, { output_schema: schema })),
    "arguments 60 deep": repeating(() =>
      finish({ calls: [{ name: "execute", rawArgs: `${'{"a":'.repeat(60)}1${"}".repeat(60)}` }] }),
    ),
    "bodies of a million keys": client("body"),
    "20 streams that are not read": client("streams", longExecution),
    "50,000 files discarded and put back": repeating(async () => {
      await executions.decideChanges(manyFiles, { action: "discard" });
      await executions.decideChanges(manyFiles, { action: "undo" });
    }),
    "a 30 MB log grows between approvals": repeating(async () => {
      appendFileSync(join(logged, "app.log"), log[0]);
      const { id } = await submit(stack, shell("true"), { path: logged, agent: {} });
      await stack.decide((await stack.waitForApprovals(id))[0]);
      await stack.waitForPhase(id, "COMPLETED");
    }),
    "a flood of requests": client("flood"),
    "guessed tokens": client("guess"),
  };
}
