import { randomUUID } from "node:crypto";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import {
  createClient,
  type Decision,
  type Execution,
  type ExecutionRequest,
  type Phase,
} from "../../src/client/index.js";
import { loadOwnerToken } from "../../src/config/home.js";
import type { Environment } from "../../src/domain/environment.js";
import { ENDED_PHASES } from "../../src/domain/execution.js";
import type { Action } from "../../src/domain/schemas.js";
import { findRunningServers } from "../../src/local/records.js";
import { stopStack } from "../../src/local/stack.js";
import { type Script, startScriptedModel } from "../../src/testing/scripted-model/server.js";
import { afterThisTest, ifThisTestFails } from "./cleanup.js";
import { startCli } from "./cli.js";
import { testPort } from "./ports.js";
import { killProcessesIn, type SpawnOptions } from "./process.js";
import { createService, type TestService } from "./service.js";
import { removeDir, tempDir, writeFiles } from "./temp-dir.js";
import { startTemporal, type TestTemporal } from "./temporal.js";
import { Hopeless, waitFor } from "./wait-for.js";

export interface TestStackOptions {
  script?: Script;
  provider?: "anthropic" | "openai";
  /** The first files of `stack.workspace`. */
  files?: Record<string, string>;
  /** Files for the home, written before anything starts. */
  homeFiles?: Record<string, string>;
  /** For every process, the CLI too. */
  env?: Environment;
  serverEnv?: Environment;
  workerEnv?: Environment;
  /** `false` leaves the worker for `stack.worker.start()`. */
  worker?: boolean;
  /** A server to share between stacks, each on a queue of its own. Default: a new one. */
  temporal?: TestTemporal;
}

export type TestStack = Awaited<ReturnType<typeof startTestStack>>;

const LOG_TAIL_CHARS = 6_000;

/**
 * Temporal, the built `holdfast server` and `holdfast worker`, and a scripted model, in a temporary home.
 * All is cleared away when the current test ends; a stack started in `beforeAll` needs `close` in `afterAll`.
 */
export async function startTestStack(options: TestStackOptions = {}) {
  const root = tempDir();
  const [home, workspace] = [join(root, "home"), join(root, "workspace")];
  for (const directory of [home, workspace, join(root, "tmp")]) mkdirSync(directory, { mode: 0o700 });
  writeFiles(home, options.homeFiles ?? {});
  writeFiles(workspace, options.files ?? {});

  const model = await startScriptedModel(options.script ?? ["Done."]);
  const services: TestService[] = [];
  const logs = (): string => services.map((it) => `--- ${it.name}\n${it.log().slice(-LOG_TAIL_CHARS)}`).join("\n");
  let ownTemporal: TestTemporal | undefined;
  async function close(): Promise<void> {
    await Promise.all(services.filter((service) => service !== options.temporal).map((service) => service.kill()));
    await killProcessesIn(root);
    await stopStack({ HOLDFAST_HOME: home });
    await Promise.all([ownTemporal?.close(), model.close()]);
    removeDir(root);
  }
  afterThisTest(close);
  ifThisTestFails(() => console.error(`${logs()}\n--- refused by the model\n${model.refusals.join("\n")}`));

  if (!options.temporal) ownTemporal = await startTemporal();
  const temporal = (options.temporal ?? ownTemporal) as TestTemporal;
  services.push(temporal);
  const url = `http://127.0.0.1:${await testPort()}`;
  const env: Environment = {
    HOLDFAST_HOME: home,
    HOLDFAST_URL: url,
    // Commands inherit it, which is how `close` finds those that are left.
    TMPDIR: join(root, "tmp"),
    HOLDFAST_HEARTBEAT_TIMEOUT_MS: "4000",
    TEMPORAL_ADDRESS: temporal.address,
    ...(options.temporal && { HOLDFAST_TASK_QUEUE: `test-${randomUUID()}` }),
    ...model.environment(options.provider),
    ...options.env,
  };
  const token = loadOwnerToken(env);
  const client = createClient({ url, token });

  function addService(command: "server" | "worker", ownEnv: Environment = {}): TestService {
    const service: TestService = createService(command, async (lifeEnv, started) => {
      const life = startCli([command], { cwd: root, env: { ...env, ...ownEnv, ...lifeEnv } });
      started(life);
      if (command === "worker") return void (await life.waitForOutput("runner.started"));
      await waitFor("the control plane to listen", () => {
        if (!life.isRunning()) throw new Hopeless(`The control plane ended as it started:\n${service.log()}`);
        return findRunningServers(home).some((it) => it.process.pid === life.pid);
      });
    });
    services.push(service);
    return service;
  }
  const server = addService("server", options.serverEnv);
  const worker = addService("worker", options.workerEnv);
  await Promise.all([server.start(), options.worker !== false && worker.start()]).catch(async (error) => {
    await close();
    throw error;
  });

  /** Waits until `isReached` holds of the execution, and fails at once if it ends otherwise. */
  const waitForExecution = (id: string, what: string, isReached: (execution: Execution) => unknown) =>
    waitFor(`${id} to be ${what}`, async () => {
      const execution = await client.executions.get(id);
      if (isReached(execution)) return execution;
      if (!(ENDED_PHASES as readonly Phase[]).includes(execution.phase)) return undefined;
      throw new Hopeless(`${id} is ${execution.phase}, not ${what}: ${execution.error?.message ?? execution.result}`);
    });
  const launchCli = (args: string[], cli: SpawnOptions = {}) =>
    startCli(args, { cwd: workspace, ...cli, env: { ...env, ...cli.env } });

  return {
    ...{ root, home, workspace, url, token, env, client, model, temporal, server, worker },
    logs,
    close,
    waitForExecution,
    /** Starts the built CLI in `workspace`. */
    startCli: launchCli,
    cli: (args: string[], cli?: SpawnOptions) => launchCli(args, cli).finished,
    async addWorker(workerEnv?: Environment): Promise<TestService> {
      const extra = addService("worker", { ...options.workerEnv, ...workerEnv });
      await extra.start();
      return extra;
    },
    /** Creates an execution: in `workspace`, unless the request names a session or a workspace. */
    submit: (message: string, request: Partial<ExecutionRequest> = {}) =>
      client.executions.create({ message, ...(!request.session_id && { workspace: { path: workspace } }), ...request }),
    waitForPhase: (id: string, phase: Phase) => waitForExecution(id, phase, (execution) => execution.phase === phase),
    /** The pending approvals, once there are any. One that has been decided is no longer among them. */
    waitForApprovals: async (id: string) =>
      (await waitForExecution(id, "held", (execution) => execution.pending_approvals.length > 0)).pending_approvals,
    /** Approves, or takes another action on, an approval from `waitForApprovals`. */
    decide: (approval: { id: string; binding: string }, action: Action = "approve", more: Partial<Decision> = {}) =>
      client.approvals.decide(approval.id, { action, binding: approval.binding, ...more }),
    /** Cancels whatever is open, and waits for its end. One that ends by itself meanwhile refuses, and is looked at again. */
    cancelAll: () =>
      waitFor("every execution to end", async () => {
        const open = (await client.executions.list()).items.filter(({ ended_at }) => !ended_at);
        await Promise.all(open.map(({ id }) => client.executions.cancel(id)));
        return open.length === 0;
      }),
    /** SIGKILL to Temporal, the control plane and every worker. */
    killAll: async () => void (await Promise.all(services.map((service) => service.kill()))),
    /** Kills everything, then starts Temporal, the control plane and the first worker again. */
    async restartAll(): Promise<void> {
      await Promise.all(services.map((service) => service.kill()));
      await temporal.start();
      await Promise.all([server.start(), worker.start()]);
    },
  };
}
