import { mkdir, mkdtemp, realpath, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ActivityCancellationDetails, ApplicationFailure } from "@temporalio/common";
import { MockActivityEnvironment } from "@temporalio/testing";
import { DefaultLogger } from "@temporalio/worker";
import type { Approval, Decision } from "../api/approvals.js";
import type { EventBody } from "../api/events.js";
import type { Execution, ExecutionRequest } from "../api/executions.js";
import { type RunnerConfigInput, resolveConfig } from "../config/runner-config.js";
import { createExecutions, type Executions } from "../control/library.js";
import { type AgentDefinition, DEFAULT_HARNESS } from "../domain/agent-definition.js";
import { COMMAND_VARIABLES, pickVariables } from "../domain/environment.js";
import { HoldfastError } from "../domain/errors.js";
import { computeDigest, type NewId } from "../domain/ids.js";
import { silentLogger } from "../domain/logger.js";
import { STILL_WAITING } from "../domain/temporal-names.js";
import { createDeepAgentAdapter } from "../harness/deep-agent/index.js";
import { type HarnessRegistration, registerHarnesses } from "../worker/embedded.js";
import { openServices } from "../worker/services.js";
import { type Script, type ScriptedModel, startScriptedModel } from "./scripted-model/server.js";

export interface HermeticOptions {
  script: Script;
  /** The protocol in which the scripted model is spoken to. Default `anthropic`. */
  provider?: "anthropic" | "openai";
  agent?: AgentDefinition;
  /** The workspace's files, by relative path. */
  files?: Record<string, string>;
  /** Makes the harness under test, again at each `restart`. Default: the deep agent. */
  harness?: () => HarnessRegistration;
  config?: Omit<RunnerConfigInput, "home">;
}

/** Runs real turns, with real commands, in a temporary home. There is no Temporal server, and no real time. */
export interface HermeticDriver {
  readonly home: string;
  readonly workspace: string;
  readonly model: ScriptedModel;
  readonly executions: Executions;
  /** Creates an execution in the workspace, or in the session named, and runs nothing. */
  submit(request: string | ExecutionRequest): Promise<Execution>;
  /** Runs the harness's activity once. Aborting `signal` is a worker's shutdown: the activity rejects. */
  turn(executionId: string, signal?: AbortSignal): Promise<Execution>;
  /** Submits, and runs the first turn. */
  run(request: string | ExecutionRequest): Promise<Execution>;
  decide(approval: Approval, decision: Decision["action"] | Omit<Decision, "binding">, by?: string): Promise<Approval>;
  /** Drops everything that is held in memory, as a new worker process would. */
  restart(): Promise<void>;
  /** The execution's events as text that is the same on every run and every machine. */
  transcript(executionId: string): Promise<string>;
  /** Cancels what is open, and removes the home and the workspace. */
  close(): Promise<void>;
}

const CLOCK_START_MS = Date.UTC(2030, 0, 1);

function countingIds(): NewId {
  const counts = new Map<string, number>();
  return (prefix) => {
    counts.set(prefix, (counts.get(prefix) ?? 0) + 1);
    return `${prefix}_${computeDigest([prefix, counts.get(prefix)]).slice(0, 20)}`;
  };
}

export async function startHermeticDriver(options: HermeticOptions): Promise<HermeticDriver> {
  const root = await realpath(await mkdtemp(join(tmpdir(), "holdfast-hermetic-")));
  const home = join(root, "home");
  const workspace = join(root, "workspace");
  await mkdir(workspace);
  for (const [path, content] of Object.entries(options.files ?? {})) {
    await mkdir(dirname(join(workspace, path)), { recursive: true });
    await writeFile(join(workspace, path), content);
  }
  const model = await startScriptedModel(options.script);
  let ticks = 0;
  const dependencies = {
    environment: {
      ...pickVariables(process.env, COMMAND_VARIABLES),
      ...model.environment(options.provider ?? "anthropic"),
    },
    log: silentLogger,
    clock: () => new Date(CLOCK_START_MS + ticks++),
    newId: countingIds(),
  };

  async function boot() {
    const services = await openServices(resolveConfig({ ...options.config, home }), dependencies);
    const registration = options.harness?.() ?? { harness: DEFAULT_HARNESS, adapter: createDeepAgentAdapter() };
    const activities = registerHarnesses([registration], services, services.close);
    return { harness: registration.harness, activities, executions: createExecutions({ store: services.store, home }) };
  }
  let worker = await boot();
  const submitted: string[] = [];

  const driver: HermeticDriver = {
    home,
    workspace,
    model,
    get executions() {
      return worker.executions;
    },

    async submit(request) {
      const given = typeof request === "string" ? { message: request } : request;
      const fresh = { workspace: { path: workspace }, agent: { harness: worker.harness, ...options.agent } };
      const execution = await worker.executions.create(given.session_id ? given : { ...fresh, ...given });
      submitted.push(execution.id);
      return execution;
    },

    async turn(executionId, signal) {
      const { id, turn_seq } = await worker.executions.get(executionId);
      const [activity] = Object.values(worker.activities);
      if (!activity) throw new HoldfastError("invalid_config", "The harness has no activity.");
      // As Temporal would, the driver calls again after a wait. Its clock keeps up with that.
      for (;;) {
        const waitMs = await attempt(() => activity({ execution_id: id, thread_id: "", turn_seq }), signal);
        if (waitMs === undefined) break;
        await sleep(waitMs, undefined, { signal });
        ticks += waitMs;
      }
      return worker.executions.get(id);
    },

    run: async (request) => driver.turn((await driver.submit(request)).id),

    decide: ({ id, binding }, decision, by) =>
      worker.executions.decide(
        id,
        { ...(typeof decision === "string" ? { action: decision } : decision), binding },
        by,
      ),

    async restart() {
      await worker.activities.close();
      worker = await boot();
    },

    transcript: (executionId) => formatTranscript(worker.executions, executionId, root),

    async close() {
      for (const id of submitted) {
        if ((await worker.executions.get(id)).ended_at !== null) continue;
        await worker.executions.cancel(id);
        await driver.turn(id);
      }
      await worker.activities.close();
      await model.close();
      await rm(root, { recursive: true, force: true, maxRetries: 5 });
    },
  };
  return driver;
}

/** Runs an activity once. Returns the delay that it asks for, if its execution has to wait. */
async function attempt(activity: () => Promise<unknown>, signal?: AbortSignal): Promise<number | undefined> {
  const environment = new MockActivityEnvironment(
    { retryPolicy: {} },
    { logger: new DefaultLogger("ERROR", () => {}) },
  );
  const shutDown = (): void =>
    environment.cancel("WORKER_SHUTDOWN", new ActivityCancellationDetails({ workerShutdown: true }));
  signal?.addEventListener("abort", shutDown);
  try {
    return void (await environment.run(activity));
  } catch (error) {
    if (error instanceof ApplicationFailure && error.type === STILL_WAITING) return Number(error.nextRetryDelay);
    throw error;
  } finally {
    signal?.removeEventListener("abort", shutDown);
  }
}

/** What chance decides: when an event was written, and the id that an engine gave its message. */
const UNSTABLE_FIELDS = new Set(["at", "created_at", "expires_at", "message_id", "execution_id"]);

/** Whether two events are of one stream. Where a stream is cut depends on timing. */
function continues(last: EventBody, next: EventBody): boolean {
  if (last.type === "text.delta" && next.type === "text.delta") return last.message_id === next.message_id;
  return last.type === "call.output" && next.type === "call.output" && last.call_id === next.call_id;
}

/** One JSON line for each event, with streams joined and the temporary directory's name taken out. */
async function formatTranscript(executions: Executions, executionId: string, root: string): Promise<string> {
  const joined: EventBody[] = [];
  let page = await executions.events(executionId);
  while (page.length > 0) {
    for (const { id: _, ...event } of page) {
      const last = joined.at(-1);
      if (last && "text" in last && "text" in event && continues(last, event)) last.text += event.text;
      else joined.push(event);
    }
    page = await executions.events(executionId, page.at(-1)?.id);
  }
  const formatLine = (event: EventBody): string =>
    JSON.stringify(withoutSurroundings(event), (key, value: unknown) => (UNSTABLE_FIELDS.has(key) ? undefined : value));
  return joined.map((event) => `${formatLine(event).replaceAll(root, "<root>")}\n`).join("");
}

/** A model's context changes with the price catalogue, and a repository with where the temporary directory lies. */
function withoutSurroundings(event: EventBody): object {
  if ("usage" in event) return { ...event, usage: { ...event.usage, context: undefined } };
  if (event.type !== "approval.offered") return event;
  return { ...event, approval: { ...event.approval, repository: undefined, branch: undefined } };
}
