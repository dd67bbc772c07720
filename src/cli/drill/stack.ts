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
import { type Argv, type Service, spawnService } from "../../os/service.js";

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
}

interface ServiceSpec {
  name: string;
  role: keyof typeof IS_READY;
  argv: Argv;
  /** On Postgres each worker is a host of its own, with its home and its workspaces in this directory. */
  hostDir?: string;
}

export type DrillService = ReturnType<typeof createService>;

/** Whether a line of its output says that it serves. */
const IS_READY = {
  worker: (line: string) => line.includes("runner.started"),
  "control plane": (line: string) => line.includes("server.started"),
  Temporal: isDevServerReady,
};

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

  const holdfast = (command: string): Argv => [process.execPath, distPath("cli.js"), command];
  const specs: ServiceSpec[] = [{ name: "control plane", role: "control plane", argv: holdfast("server") }];
  for (let number = 1; number <= (shared ? HOSTS : WORKERS); number++) {
    const hostDir = shared && join(root, `host-${number}`);
    specs.push({ name: `worker ${number}`, role: "worker", argv: holdfast("worker"), hostDir });
  }
  if (temporalPort) {
    const args = devServerArguments({ port: temporalPort, databaseFile: join(root, "temporal.db") });
    specs.unshift({ name: "Temporal", role: "Temporal", argv: [await ensureTemporal(shell), ...args] });
  }
  const services = specs.map((spec) => createService(spec, root, environment, closed));
  const client = createClient({ url, token: loadOwnerToken(environment) });
  return { services, client, heartbeatTimeoutMs, hostTimeoutMs };
}

/** A child process that the drill starts again and again. Only that very child is ever signalled. */
function createService(spec: ServiceSpec, root: string, environment: Environment, closed: AbortSignal) {
  const { hostDir } = spec;
  const own = hostDir && { HOLDFAST_HOME: hostHome(hostDir), HOLDFAST_WORKSPACE_ROOT_DIR: hostWorkspaceRoot(hostDir) };
  let current: Service | undefined;
  const send = (signal: NodeJS.Signals): void => void (current?.child.pid && current.child.kill(signal));

  const launch = (): Promise<void> =>
    new Promise((resolve, reject) => {
      let lastLine = "";
      current = spawnService(spec.argv, {
        env: { ...environment, ...own },
        onLine(line) {
          if (closed.aborted) reject(closed.reason);
          else appendFileSync(join(root, `${spec.name.replace(" ", "-")}.log`), `${line}\n`);
          lastLine = line.trim().replace(/^holdfast: /, "") || lastLine;
          if (IS_READY[spec.role](line)) resolve();
        },
      });
      void current.ended.then((how) =>
        reject(new HoldfastError("stack_failed", `The drill's ${spec.name} did not start: ${lastLine || how}`)),
      );
    });

  return {
    ...spec,
    // Another program may take one of its ports for a moment.
    start: () => pRetry(launch, { retries: 2, minTimeout: 0, signal: closed }),
    signal: send,
    /** Resolves once it has exited. */
    async end(signal: NodeJS.Signals) {
      send(signal);
      await current?.ended;
    },
  };
}
