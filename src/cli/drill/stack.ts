import { randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import pRetry from "p-retry";
import { type Client, createClient } from "../../client/index.js";
import { distPath } from "../../config/dist.js";
import { loadOwnerToken } from "../../config/home.js";
import type { Environment } from "../../domain/environment.js";
import { HoldfastError } from "../../domain/errors.js";
import { devServerArguments, ensureTemporal, isDevServerReady } from "../../local/dev-server.js";
import { usesExternalTemporal } from "../../local/settings.js";
import { findFreePort, LOOPBACK } from "../../os/ports.js";
import { type Service, spawnService } from "../../os/service.js";

/** Shorter than a worker's default, so that more faults fit into a minute. */
const HEARTBEAT_TIMEOUT_MS = 2000;
const HOST_TIMEOUT_MS = 12_000;
const WORKERS = 2;
const HOSTS = 3;
const OWN_SETTING = /^(HOLDFAST|ANTHROPIC|OPENAI|CURSOR)_/;

/** The drill's own processes, home and task queue. Nothing of the user's stack is touched. */
export interface DrillStack {
  /** Temporal comes first, unless the shell names a server. That one is used, and left alone. */
  services: DrillService[];
  client: Client;
  heartbeatTimeoutMs: number;
  hostTimeoutMs: number;
  /** The directory of each worker that is a host of its own, with its home and its workspaces. Empty on SQLite. */
  hostDirs: Map<DrillService, string>;
}

/** A child process that the drill starts again and again. Only that very child is ever signalled. */
export interface DrillService extends Pick<ServiceSpec, "name" | "role"> {
  start(): Promise<void>;
  signal(signal: NodeJS.Signals): void;
  /** Resolves once it has exited. */
  end(signal: NodeJS.Signals): Promise<void>;
}

export const hostHome = (dir: string): string => join(dir, "home");
export const hostWorkspaceRoot = (dir: string): string => join(dir, "workspaces");

export async function createDrillStack(
  root: string,
  shell: Environment,
  { model, shared, closed }: { model: Environment; shared: Environment | undefined; closed: AbortSignal },
): Promise<DrillStack> {
  const url = `http://${LOOPBACK}:${await findFreePort()}`;
  const temporalPort = usesExternalTemporal(shell) ? undefined : await findFreePort();
  const inherited = Object.entries(shell).filter(
    ([name]) => !OWN_SETTING.test(name) && !(temporalPort && name.startsWith("TEMPORAL_")),
  );
  const heartbeatTimeoutMs = Number(shell.HOLDFAST_HEARTBEAT_TIMEOUT_MS) || HEARTBEAT_TIMEOUT_MS;
  const hostTimeoutMs = Math.max(HOST_TIMEOUT_MS, heartbeatTimeoutMs * 6);
  const environment: Environment = {
    ...Object.fromEntries(inherited),
    ...model,
    ...shared,
    ...(temporalPort && { TEMPORAL_ADDRESS: `${LOOPBACK}:${temporalPort}` }),
    HOLDFAST_HOME: hostHome(root),
    HOLDFAST_URL: url,
    HOLDFAST_TASK_QUEUE: `holdfast-drill-${randomUUID()}`,
    HOLDFAST_HEARTBEAT_TIMEOUT_MS: String(heartbeatTimeoutMs),
    ...(shared && { HOLDFAST_HOST_TIMEOUT_MS: String(hostTimeoutMs) }),
  };
  const service = (spec: Omit<ServiceSpec, "environment" | "logFile">, own?: Environment): DrillService =>
    createService(
      { ...spec, environment: { ...environment, ...own }, logFile: join(root, `${spec.name.replace(" ", "-")}.log`) },
      closed,
    );
  const holdfast = (command: string): ServiceSpec["argv"] => [process.execPath, distPath("cli.js"), command];

  const hostDirs = new Map<DrillService, string>();
  function worker(number: number): DrillService {
    const spec = {
      name: `worker ${number}`,
      role: "worker",
      argv: holdfast("worker"),
      isReady: (line: string) => line.includes("runner.started"),
    } as const;
    if (!shared) return service(spec);
    const dir = join(root, `host-${number}`);
    const host = service(spec, { HOLDFAST_HOME: hostHome(dir), HOLDFAST_WORKSPACE_ROOT_DIR: hostWorkspaceRoot(dir) });
    hostDirs.set(host, dir);
    return host;
  }

  const services = [
    service({
      name: "control plane",
      role: "control plane",
      argv: holdfast("server"),
      isReady: (line) => line.includes("server.started"),
    }),
    ...Array.from({ length: shared ? HOSTS : WORKERS }, (_, index) => worker(index + 1)),
  ];
  if (temporalPort) {
    const args = devServerArguments({ port: temporalPort, databaseFile: join(root, "temporal.db") });
    services.unshift(
      service({
        name: "Temporal",
        role: "Temporal",
        argv: [await ensureTemporal(shell), ...args],
        isReady: isDevServerReady,
      }),
    );
  }
  return {
    services,
    client: createClient({ url, token: loadOwnerToken(environment) }),
    heartbeatTimeoutMs,
    hostTimeoutMs,
    hostDirs,
  };
}

interface ServiceSpec {
  name: string;
  role: "worker" | "control plane" | "Temporal";
  argv: [string, ...string[]];
  environment: Environment;
  logFile: string;
  /** Whether this line of its output says that it serves. */
  isReady(line: string): boolean;
}

function createService(spec: ServiceSpec, closed: AbortSignal): DrillService {
  const [program, ...args] = spec.argv;
  let current: Service | undefined;
  const send = (signal: NodeJS.Signals): void => void (current?.child.pid && current.child.kill(signal));

  const launch = (): Promise<void> =>
    new Promise((resolve, reject) => {
      let lastLine = "";
      current = spawnService(program, args, {
        env: spec.environment,
        onLine(line) {
          if (closed.aborted) reject(closed.reason);
          else appendFileSync(spec.logFile, `${line}\n`);
          lastLine = line.trim().replace(/^holdfast: /, "") || lastLine;
          if (spec.isReady(line)) resolve();
        },
      });
      void current.ended.then((how) =>
        reject(new HoldfastError("stack_failed", `The drill's ${spec.name} did not start: ${lastLine || how}`)),
      );
    });

  return {
    name: spec.name,
    role: spec.role,
    // Another program may take one of its ports for a moment.
    start: () => pRetry(launch, { retries: 2, minTimeout: 0, signal: closed }),
    signal: send,
    async end(signal) {
      send(signal);
      await current?.ended;
    },
  };
}
