// Holdfast and the baselines behind one interface, with one scripted model for all.
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Client, Connection } from "@temporalio/client";
import { expect } from "vitest";
import type { ScriptedCall } from "../../src/testing/scripted-model/script.js";
import { startScriptedModel } from "../../src/testing/scripted-model/server.js";
import {
  afterThisTest,
  startProcess,
  startTemporal,
  startTestStack,
  waitFor,
  writeFiles,
} from "../../test/support/index.js";

/** Its window holds the longest run, so that no contestant summarises. */
const MODEL = "anthropic:claude-sonnet-4-6";
export const ALLOW_ALL = { policy: { default: "allow" } } as const;

export const baselinePath = (name: string) => fileURLToPath(new URL(`../baselines/${name}.mjs`, import.meta.url));

/** `steps` commands, one to a reply. `$N` in the command stands for the step's number. */
export interface Work {
  steps: number;
  command: string;
  /** What each command's result must hold at least. */
  resultChars?: number;
}

/** A task can also list its calls, one to a reply. Their results are not checked. */
export const taskOf = (work: Work | { calls: ScriptedCall[] }): string => JSON.stringify(work);

/** Answers at once, and fails any run in which a command's output is short or lacks its step's number. */
export async function startInstantModel(onRequest = () => {}) {
  const model = await startScriptedModel(
    ({ task, step, results }) => {
      onRequest();
      const { calls, steps, command, resultChars = 0 } = JSON.parse(task);
      if (calls) return calls[step] ? { calls: [calls[step]] } : "Done.";
      const text = results[0]?.text ?? "";
      if (step > 0 && (!text.includes(`step-${step - 1}`) || text.length < resultChars))
        throw new Error(`Step ${step - 1} did not run.`);
      if (step === steps) return "Done.";
      return { calls: [{ name: "execute", args: { command: command.replaceAll("$N", `step-${step}`) } }] };
    },
    { record: false },
  );
  afterThisTest(async () => {
    await model.close();
    expect(model.refusals).toEqual([]);
  });
  return { ...model.environment("anthropic"), HOLDFAST_MODEL: MODEL };
}

async function startPlainTemporal() {
  const temporal = await startTemporal(({ port, databaseFile }) => [
    ...["server", "start-dev", "--headless", "--port", String(port), "--db-filename", databaseFile],
    ...["--dynamic-config-value", "frontend.enableServerVersionCheck=false"],
  ]);
  afterThisTest(temporal.close);
  return temporal;
}

/** A run that is under way. */
export interface Run {
  /** Waits for a held command, and returns the way to approve it. */
  held(): Promise<() => Promise<unknown>>;
  done(): Promise<unknown>;
}

interface RunOptions {
  /** Whether every command is held. */
  asks?: boolean;
  files?: Record<string, string>;
  /** A baseline's runs that name the same store share a checkpoint file. */
  store?: string;
}

export interface Contestant {
  start(work: Work, options?: RunOptions): Promise<Run>;
}

export async function startArena() {
  const env = await startInstantModel();
  const stack = await startTestStack({ env: { ...env, HOLDFAST_HEARTBEAT_TIMEOUT_MS: "" } });
  let runs = 0;
  function newJob(work: Work, { asks = false, files = {}, store }: RunOptions = {}) {
    const thread = `run-${++runs}`;
    const workspace = join(stack.root, "workspaces", thread);
    mkdirSync(workspace, { recursive: true });
    writeFiles(workspace, files);
    return { thread, workspace, asks, task: taskOf(work), database: join(stack.root, `${store || thread}.db`) };
  }

  const holdfast: Contestant = {
    async start(work, options) {
      const { task, workspace, asks } = newJob(work, options);
      const { id } = await stack.submit(task, { workspace: { path: workspace }, ...(!asks && { agent: ALLOW_ALL }) });
      const offered = new Set<string>();
      return {
        async held() {
          for await (const event of stack.client.executions.events(id)) {
            if (event.type !== "approval.offered" || offered.has(event.approval.id)) continue;
            offered.add(event.approval.id);
            return () => stack.decide(event.approval);
          }
          throw new Error(`${id} ended without asking.`);
        },
        async done() {
          // As the command line does: serving the events is part of the work.
          for await (const _ of stack.client.executions.events(id));
          const { phase, error } = await stack.client.executions.get(id);
          expect({ phase, error }).toEqual({ phase: "COMPLETED", error: null });
        },
      };
    },
  };

  function bare({ tuned = false } = {}): Contestant {
    const { child, output, finished } = startProcess(process.execPath, [baselinePath("bare")], { env, input: null });
    const failure = finished.then(({ stderr }) => Promise.reject(new Error(`The baseline ended: ${stderr}`)));
    failure.catch(() => {});
    return {
      async start(work, options) {
        const job = newJob(work, options);
        child.stdin.write(`${JSON.stringify({ ...job, tuned })}\n`);
        return {
          held: () => Promise.reject(new Error("Nothing can approve a bare agent's command from outside.")),
          async done() {
            while (!output.stdout.includes(`done ${job.thread}\n`))
              await Promise.race([once(child.stdout, "data"), failure]);
          },
        };
      },
    };
  }

  /** On a Temporal server of its own with the defaults, or on the one that Holdfast has set up for itself. */
  async function wrapped({ onOurServer = false } = {}): Promise<Contestant> {
    const { address } = onOurServer ? stack.temporal : await startPlainTemporal();
    const worker = startProcess(process.execPath, [baselinePath("wrapped")], {
      env: { ...env, TEMPORAL_ADDRESS: address },
    });
    const connection = await Connection.connect({ address });
    afterThisTest(() => connection.close());
    const { workflow } = new Client({ connection });
    await worker.waitForOutput("polling");
    return {
      async start(work, options) {
        const job = newJob(work, options);
        const handle = await workflow.start("wrapped", { taskQueue: "wrapped", workflowId: job.thread, args: [job] });
        return {
          async held() {
            await waitFor("the wrapped agent to ask", () => handle.query("isAsking"));
            return () => handle.signal("approve");
          },
          done: () => handle.result(),
        };
      },
    };
  }

  return { stack, holdfast, bare, wrapped };
}

export const finish = async (contestant: Contestant, ...what: Parameters<Contestant["start"]>) =>
  (await contestant.start(...what)).done();
