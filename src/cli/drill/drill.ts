import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { loadHostId, managedWorkspacePath } from "../../config/home.js";
import type { Environment } from "../../domain/environment.js";
import { type ModelRequest, startScriptedModel } from "../../testing/scripted-model/server.js";
import { createEventLog, type EventLog } from "./event-log.js";
import { type Fault, generateFault, generateHostLoss, inflict, startServices } from "./faults.js";
import { parseTag, scriptedReply } from "./scenario.js";
import type { SharedStore } from "./shared-store.js";
import { createDrillStack, type DrillService, type DrillStack, hostHome, hostWorkspaceRoot } from "./stack.js";
import { simulateUser } from "./users.js";
import { type DrillRun, findViolations, type Violation } from "./verdict.js";

const USERS = 3;
const POLL_MS = 20;
/** Longer than the longest pause between recoveries. */
const STUCK_AFTER_MS = 120_000;

interface DrillOptions {
  seed: number;
  faults: number;
  environment: Environment;
  signal: AbortSignal;
  onFault(fault: Fault, count: number): void;
}

export interface DrillReport {
  seed: number;
  /** How many were inflicted: fewer than asked only if everything got stuck. */
  faults: number;
  violations: Violation[];
  executions: number;
  commands: number;
  inflicted: Pick<Fault, "kind" | "target">[];
  /** Where the logs, the store and the event log were left, if there was a violation. */
  evidence?: string;
  /** On Postgres, the schema and the folder of blobs that were left with it. */
  schema?: string;
}

/** Runs scripted sessions on a stack of its own while its processes are killed and frozen, then checks the promise. */
export async function runDrill(options: DrillOptions): Promise<DrillReport> {
  const { seed } = options;
  const root = realpathSync(mkdtempSync(join(tmpdir(), "holdfast-drill-")));
  const workspacesDir = join(root, "workspaces");
  mkdirSync(workspacesDir);
  const eventLog = createEventLog(workspacesDir);
  const told = new Map<string, string>();
  const respond = (request: ModelRequest) => {
    for (const { args, text } of request.results) told.set(parseTag(args.command), text);
    return scriptedReply(seed, request);
  };
  const model = await startScriptedModel(respond, { record: false });
  const over = new AbortController();
  const signal = AbortSignal.any([options.signal, over.signal]);
  let services: DrillService[] = [];
  const killAll = (): Promise<unknown> => Promise.all(services.map((service) => service.end("SIGKILL")));
  process.on("exit", killAll);
  let evidence: string | undefined;
  let shared: SharedStore | undefined;

  try {
    const { HOLDFAST_DATABASE_URL: databaseUrl } = options.environment;
    if (databaseUrl && !databaseUrl.startsWith("sqlite:"))
      shared = await (await import("./shared-store.js")).createSharedStore(databaseUrl, options.environment);
    const stack = await createDrillStack(root, options.environment, {
      model: model.environment("openai"),
      shared: shared?.environment,
      closed: signal,
    });
    services = [...stack.services];
    for (const dir of listHostDirs(services)) eventLog.extendTo(managedWorkspacePath(hostWorkspaceRoot(dir), ""));
    await startServices(services);
    const runs: DrillRun[] = [];
    let isInjecting = true;
    let isWorking = true;
    const fail = (error: unknown): void => over.abort(error);
    const context = { ...options, signal, stack, eventLog, fail };
    const users = { ...context, workspacesDir: shared ? undefined : workspacesDir, runs, wantsMore: () => isInjecting };
    Promise.all(Array.from({ length: USERS }, (_, index) => simulateUser(users, index + 1))).then(() => {
      isWorking = false;
    }, fail);

    const { inflicted, away } = await injectFaults(context);
    isInjecting = false;
    while (isWorking && (await waitForProgress(eventLog, signal, () => !isWorking)));

    const events = eventLog.lines();
    const onLostHosts = await shared?.tagsStartedOn(listHostDirs([...away]).map((dir) => loadHostId(hostHome(dir))));
    const violations = findViolations({ events, runs, told, onLostHosts });
    evidence = violations.length > 0 ? root : undefined;
    const commands = events.filter(({ event }) => event === "began").length;
    const schema = evidence && shared?.name;
    return {
      seed,
      faults: inflicted.length,
      violations,
      executions: runs.length,
      commands,
      inflicted,
      evidence,
      schema,
    };
  } catch (error) {
    throw signal.aborted ? signal.reason : error;
  } finally {
    over.abort();
    await killAll();
    process.off("exit", killAll);
    await model.close();
    if (!evidence) rmSync(root, { recursive: true, force: true, maxRetries: 10 });
    await shared?.close({ keep: evidence !== undefined });
  }
}

const listHostDirs = (services: DrillService[]): string[] => services.flatMap(({ hostDir }) => hostDir ?? []);

interface InjectionContext extends DrillOptions {
  stack: DrillStack;
  eventLog: EventLog;
  fail(error: unknown): void;
}

/** Faults on different services overlap. Each waits for the work to move, so that it lands on something. */
async function injectFaults({ seed, faults, signal, onFault, stack, eventLog, fail }: InjectionContext) {
  const hosts = stack.services.filter(({ hostDir }) => hostDir);
  // Lost, or so slow to come back that the others were right to give it up.
  const away = new Set<DrillService>();
  const healed = new Map<DrillService, Promise<void>>();
  const inflicted: DrillReport["inflicted"] = [];
  while (inflicted.length < faults) {
    const isLoss = hosts.length > 0 && inflicted.length === Math.floor(faults / 2);
    const fault = isLoss ? generateHostLoss(seed, hosts) : generateFault(seed, inflicted.length, stack);
    // Nothing can start while Temporal is away, so its faults do not overlap with others.
    const involvesTemporal = fault.services.some(({ role }) => role === "Temporal");
    const awaited = stack.services.filter(
      (service) => involvesTemporal || service.role === "Temporal" || fault.services.includes(service),
    );
    await Promise.all(awaited.map((service) => healed.get(service)));
    if (!(await waitForProgress(eventLog, signal))) break;
    await sleep(fault.afterMs, undefined, { signal });
    const inflictedAt = performance.now();
    if (isLoss) stack.services = stack.services.filter((service) => !fault.services.includes(service));
    const healing = inflict(fault, signal).then(() => {
      if (isLoss || performance.now() - inflictedAt > stack.hostTimeoutMs * 0.75)
        for (const service of fault.services) away.add(service);
    }, fail);
    for (const service of fault.services) healed.set(service, healing);
    onFault(fault, inflicted.push({ kind: fault.kind, target: fault.target }));
  }
  await Promise.all(healed.values());
  return { inflicted, away };
}

/** Waits for an approval or the start of a command. False if there is none for too long. */
async function waitForProgress(eventLog: EventLog, signal: AbortSignal, isDone = () => false): Promise<boolean> {
  const count = (): number => eventLog.lines().filter(({ event }) => event !== "ended").length;
  const deadline = performance.now() + STUCK_AFTER_MS;
  for (const before = count(); count() === before && !isDone(); await sleep(POLL_MS, undefined, { signal })) {
    if (performance.now() > deadline) return false;
  }
  return true;
}
