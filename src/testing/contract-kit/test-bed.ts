// What all the checks of one run share: a home, a scripted model, and the process that the adapter is in.
import { mkdir, mkdtemp, realpath, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { type RunnerConfigInput, resolveConfig } from "../../config/runner-config.js";
import { createExecutions } from "../../control/library.js";
import type { AgentDefinition } from "../../domain/agent-definition.js";
import { COMMAND_VARIABLES, pickVariables } from "../../domain/environment.js";
import { HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { silentLogger } from "../../domain/logger.js";
import type { HarnessCapabilities } from "../../harness/port.js";
import { loadSession } from "../../store/sessions.js";
import { runTurn } from "../../turn/run-turn.js";
import { openServices } from "../../worker/services.js";
import { type Responder, type ScriptedCall, type ScriptedModel, startScriptedModel } from "../scripted-model/server.js";
import { forkWorker, type WorkerProcess } from "./worker-process.js";

type Config = Omit<RunnerConfigInput, "home" | "databaseUrl">;

/** How to run one adapter against the scripted model. */
export interface ContractSubject {
  /** The path or file URL of a module whose default export makes the adapter. It is loaded in processes of its own. */
  module: string | URL;
  /** The harness's id, for an adapter that cares. Default `under-test`. */
  harness?: string;
  /** The protocol that `turn.providers` is set up for. Default `openai`. */
  provider?: "anthropic" | "openai";
  /** Keys for the agent of each check. The kit sets `harness` and `policy`. */
  agent?: AgentDefinition | ((model: ScriptedModel) => AgentDefinition);
  /** Added to the variables of the adapter's process, which are otherwise PATH and the like, and the model's. */
  environment?: Record<string, string> | ((model: ScriptedModel) => Record<string, string>);
  config?: Config;
  /** Files for the temporary home, such as `config.yaml`. */
  homeFiles?: Record<string, string>;
  /** Options for Node, such as `["--import", "tsx"]`. */
  execArgv?: string[];
  /** The call with which a model hands `task` to a sub-agent. Without it, sub-agents are not shown to be gated. */
  delegate?(task: string): ScriptedCall;
  /** Settings under which the adapter gives up on a silent engine within seconds, if it has any. */
  impatient?: { config?: Config; agent?: AgentDefinition };
}

export type TestBed = Awaited<ReturnType<typeof openTestBed>>;

export async function openTestBed(subject: ContractSubject, deadlineMs: number) {
  const { module, harness = "under-test", provider = "openai", execArgv = [] } = subject;
  const moduleUrl = String(module).startsWith("file:") ? String(module) : pathToFileURL(String(module)).href;
  // Before anything is made, so that a faulty configuration leaves nothing behind.
  resolveConfig(subject.config);
  const root = await realpath(await mkdtemp(join(tmpdir(), "holdfast-contract-")));
  const home = join(root, "home");
  for (const [path, content] of Object.entries(subject.homeFiles ?? {})) {
    await mkdir(dirname(join(home, path)), { recursive: true });
    await writeFile(join(home, path), content);
  }
  const config = { ...subject.config, home };
  const services = await openServices(resolveConfig(config), { environment: {}, log: silentLogger });
  const executions = createExecutions({ store: services.store, home });
  let respond: Responder = () => "No check is under way.";
  const model = await startScriptedModel((request) => respond(request), { record: false });
  const evaluate = <Value extends object>(value: Value | ((scripted: typeof model) => Value) | undefined) =>
    typeof value === "function" ? value(model) : value;
  const breaches: string[] = [];
  let current: { process: WorkerProcess; started: Promise<HarnessCapabilities> } | undefined;

  function startWorker(more?: Config): NonNullable<typeof current> {
    const environment = {
      ...pickVariables(process.env, COMMAND_VARIABLES),
      ...model.environment(provider),
      ...evaluate(subject.environment),
    };
    const forked = forkWorker(environment, execArgv, (breach) => breaches.push(breach));
    // As in a real worker, unless a check has less time than that.
    const stopMs = Math.min(LIMITS.plugins.stopMs, deadlineMs / 2);
    const reply = forked.send({ kind: "start", moduleUrl, harness, config: { ...config, ...more }, stopMs });
    const started = reply.then(({ capabilities, failure }) => {
      if (capabilities) return capabilities;
      if (failure && failure.code !== "internal") throw new HoldfastError(failure.code, failure.message);
      throw new HoldfastError("plugin_load_failed", `${module} failed to load: ${failure?.message}`);
    });
    return { process: forked, started };
  }
  const killWorker = async (): Promise<void> => current?.process.kill();

  return {
    subject,
    root,
    model,
    executions,
    breaches,
    killWorker,
    agent: () => ({ ...evaluate(subject.agent), harness }),
    setResponder(responder: Responder): void {
      respond = responder;
    },
    /** The adapter's process. Where the last has died, a new one is started, with `more` in its configuration. */
    async worker(more?: Config) {
      if (!current?.process.isAlive()) current = startWorker(more);
      const { process, started } = current;
      return { ...process, capabilities: await started };
    },
    loadThreadId: async (sessionId: string) => (await loadSession(services.store, sessionId)).engineThreadId,
    /** Ends an execution that is still open, and its commands, without the adapter's help. */
    async end(executionId: string): Promise<void> {
      if ((await executions.get(executionId)).ended_at !== null) return;
      await executions.cancel(executionId);
      await runTurn(services, { executionId, signal: new AbortController().signal });
    },
    async close(): Promise<void> {
      await killWorker();
      await Promise.all([model.close(), services.close()]);
      await rm(root, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}
