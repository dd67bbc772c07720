import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { type Client, createClient } from "../../client/index.js";
import { distPath } from "../../config/dist.js";
import { loadOwnerToken } from "../../config/home.js";
import type { Environment } from "../../domain/environment.js";
import { devServerArguments, isDevServerReady } from "../../local/dev-server.js";
import { namesTemporal } from "../../local/settings.js";
import { ensureTemporal } from "../../local/temporal-program.js";
import { findFreePort, LOOPBACK } from "../../os/ports.js";
import { createPiece, type Piece, type PieceSpec } from "./piece.js";

/** Shorter than a worker's default, so that more faults fit into a minute. */
const HEARTBEAT_TIMEOUT_MS = 2000;
const HOST_TIMEOUT_MS = 12_000;
const WORKERS = 2;
const HOSTS = 3;
const USERS_SETTING = /^(HOLDFAST|ANTHROPIC|OPENAI|CURSOR)_/;

/** The drill's own processes, home and task queue. Nothing of the user's stack is touched. */
export interface DrillStack {
  /** Temporal comes first, unless the shell names a server. That one is used, and left alone. */
  pieces: Piece[];
  client: Client;
  heartbeatTimeoutMs: number;
  hostTimeoutMs: number;
  /** The directory of each worker that is a host of its own, with its home and its workspaces. Empty on SQLite. */
  hostDirs: Map<Piece, string>;
}

export const homeIn = (dir: string): string => join(dir, "home");
export const workspaceRootIn = (dir: string): string => join(dir, "workspaces");

export async function createDrillStack(
  root: string,
  shell: Environment,
  { model, shared, closed }: { model: Environment; shared: Environment | undefined; closed: AbortSignal },
): Promise<DrillStack> {
  const url = `http://${LOOPBACK}:${await findFreePort()}`;
  const temporalPort = namesTemporal(shell) ? undefined : await findFreePort();
  const inherited = Object.entries(shell).filter(
    ([name]) => !USERS_SETTING.test(name) && !(temporalPort && name.startsWith("TEMPORAL_")),
  );
  const heartbeatTimeoutMs = Number(shell.HOLDFAST_HEARTBEAT_TIMEOUT_MS) || HEARTBEAT_TIMEOUT_MS;
  const hostTimeoutMs = Math.max(HOST_TIMEOUT_MS, heartbeatTimeoutMs * 6);
  const environment: Environment = {
    ...Object.fromEntries(inherited),
    ...model,
    ...shared,
    ...(temporalPort && { TEMPORAL_ADDRESS: `${LOOPBACK}:${temporalPort}` }),
    HOLDFAST_HOME: homeIn(root),
    HOLDFAST_URL: url,
    HOLDFAST_TASK_QUEUE: `holdfast-drill-${randomUUID()}`,
    HOLDFAST_HEARTBEAT_TIMEOUT_MS: String(heartbeatTimeoutMs),
    ...(shared && { HOLDFAST_HOST_TIMEOUT_MS: String(hostTimeoutMs) }),
  };
  const piece = (spec: Omit<PieceSpec, "environment" | "logFile">, own?: Environment): Piece =>
    createPiece(
      { ...spec, environment: { ...environment, ...own }, logFile: join(root, `${spec.name.replace(" ", "-")}.log`) },
      closed,
    );
  const holdfast = (command: string): PieceSpec["argv"] => [process.execPath, distPath("cli.js"), command];

  const hostDirs = new Map<Piece, string>();
  function worker(number: number): Piece {
    const spec = {
      name: `worker ${number}`,
      role: "worker",
      argv: holdfast("worker"),
      isReady: (line: string) => line.includes("runner.started"),
    } as const;
    if (!shared) return piece(spec);
    const dir = join(root, `host-${number}`);
    const host = piece(spec, { HOLDFAST_HOME: homeIn(dir), HOLDFAST_WORKSPACE_ROOT_DIR: workspaceRootIn(dir) });
    hostDirs.set(host, dir);
    return host;
  }

  const pieces = [
    piece({
      name: "control plane",
      role: "control plane",
      argv: holdfast("server"),
      isReady: (line) => line.includes("server.started"),
    }),
    ...Array.from({ length: shared ? HOSTS : WORKERS }, (_, index) => worker(index + 1)),
  ];
  if (temporalPort) {
    const args = devServerArguments({ port: temporalPort, databaseFile: join(root, "temporal.db") });
    pieces.unshift(
      piece({
        name: "Temporal",
        role: "Temporal",
        argv: [await ensureTemporal(shell), ...args],
        isReady: isDevServerReady,
      }),
    );
  }
  return {
    pieces,
    client: createClient({ url, token: loadOwnerToken(environment) }),
    heartbeatTimeoutMs,
    hostTimeoutMs,
    hostDirs,
  };
}
