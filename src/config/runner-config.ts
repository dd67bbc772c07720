import { join, resolve } from "node:path";
import { z } from "zod";
import type { Environment } from "../domain/environment.js";
import { HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { parseOrRefuse } from "../domain/schemas.js";
import { resolveHome } from "./home.js";

const text = z.string().min(1);
const milliseconds = z
  .int()
  .positive()
  .max(2 ** 31 - 1);

export const runnerConfigSchema = z.strictObject({
  mode: z
    .enum(["local", "cloud"])
    .default("local")
    .describe("With `cloud`, a control plane that has `HOLDFAST_TOKEN` accepts no token file in its home."),
  taskQueue: text.default("holdfast").describe("Temporal's task queue."),
  temporalAddress: text.default("localhost:7233").describe("When it is set, local mode starts no server."),
  temporalNamespace: text.default("default").describe("Temporal's namespace."),
  home: text.optional().describe("The directory of all local state."),
  databaseUrl: text.optional().describe("A `postgres://` address, in place of SQLite."),
  blobUrl: z
    .string()
    .regex(/^s3:\/\/[a-z0-9][a-z0-9.-]*(\/[\w-][\w.-]*)*\/?$/, "Expected s3://<bucket> or s3://<bucket>/<prefix>")
    .optional()
    .describe("`s3://<bucket>/<prefix>`, for large objects that are otherwise rows in Postgres."),
  workspaceRootDir: text.optional().describe("Where managed workspaces are."),
  checkpointerType: z.enum(["sqlite", "memory", "postgres"]).optional().describe("Where conversations are kept."),
  primaryModel: text.optional().describe("The model of an agent that names none."),
  cursorApiKey: text.optional().describe("The key of the Cursor engine."),
  proxyEndpoint: z.url().optional().describe("A gateway for every model request."),
  mcpBridgeEndpoint: z.url().optional().describe("Where the bridge listens. Default: a free loopback port."),
  maxConcurrentActivities: z
    .int()
    .positive()
    .default(LIMITS.executions.concurrentTurns)
    .describe("How many turns a worker runs at once."),
  idleTimeoutSeconds: z.number().positive().optional().describe("A worker exits after this long without a turn."),
  cursorStreamStallTimeoutMs: milliseconds
    .default(LIMITS.externalEngines.silenceMs)
    .describe("How long an external engine may be silent."),
  agentResolveTimeoutMs: milliseconds
    .default(LIMITS.externalEngines.startMs)
    .describe("How long an external engine may take to start."),
  workspaceLockTimeoutMs: milliseconds
    .default(LIMITS.executions.workspaceLockMs)
    .describe("How long a turn waits for a busy directory."),
  // Long enough for a busy event loop, short enough that a killed worker's run moves again within 15 s.
  heartbeatTimeoutMs: milliseconds
    .default(LIMITS.fleet.heartbeatMs)
    .describe("How long a silent worker keeps its turn."),
  // Long enough for a restart, since a session that moves loses its ignored files and its commands.
  hostTimeoutMs: milliseconds
    .default(LIMITS.fleet.hostAbsenceMs)
    .describe("How long a host may be away before its sessions move."),
});

/** Configuration as a caller writes it: every key is optional. */
export type RunnerConfigInput = z.input<typeof runnerConfigSchema>;

export type RunnerConfig = z.output<typeof runnerConfigSchema> & {
  home: string;
  databaseUrl: string;
  checkpointerType: "sqlite" | "memory" | "postgres";
  workspaceRootDir: string;
};

export const isPostgres = (databaseUrl: string): boolean => /^postgres(ql)?:\/\//i.test(databaseUrl);

/** Fills in the defaults. Resolving a resolved configuration changes nothing. */
export function resolveConfig(input: RunnerConfigInput = {}): RunnerConfig {
  const given = parseOrRefuse(runnerConfigSchema, input, "invalid_config", "The configuration is not valid");
  const home = resolveHome({ HOLDFAST_HOME: given.home });
  const { databaseUrl = `sqlite:${join(home, "holdfast.db")}` } = given;
  const { checkpointerType = isPostgres(databaseUrl) ? "postgres" : "sqlite" } = given;
  if (checkpointerType === "postgres" && !isPostgres(databaseUrl)) {
    const message =
      "The postgres checkpointer uses the store's database; set databaseUrl (HOLDFAST_DATABASE_URL) to Postgres.";
    throw new HoldfastError("invalid_config", message);
  }
  return {
    ...given,
    home,
    databaseUrl,
    checkpointerType,
    workspaceRootDir: resolve(given.workspaceRootDir ?? join(home, "workspaces")),
  };
}

export const TEXT_VARIABLES = {
  mode: "HOLDFAST_MODE",
  taskQueue: "HOLDFAST_TASK_QUEUE",
  temporalAddress: "TEMPORAL_ADDRESS",
  temporalNamespace: "TEMPORAL_NAMESPACE",
  databaseUrl: "HOLDFAST_DATABASE_URL",
  blobUrl: "HOLDFAST_BLOB_URL",
  workspaceRootDir: "HOLDFAST_WORKSPACE_ROOT_DIR",
  checkpointerType: "HOLDFAST_CHECKPOINTER_TYPE",
  proxyEndpoint: "HOLDFAST_PROXY_ENDPOINT",
  mcpBridgeEndpoint: "HOLDFAST_MCP_BRIDGE_ENDPOINT",
} satisfies Partial<Record<keyof RunnerConfig, string>>;

export const NUMBER_VARIABLES = {
  maxConcurrentActivities: "HOLDFAST_MAX_CONCURRENT_ACTIVITIES",
  idleTimeoutSeconds: "HOLDFAST_IDLE_TIMEOUT_SECONDS",
  cursorStreamStallTimeoutMs: "HOLDFAST_CURSOR_STREAM_STALL_TIMEOUT_MS",
  agentResolveTimeoutMs: "HOLDFAST_AGENT_RESOLVE_TIMEOUT_MS",
  workspaceLockTimeoutMs: "HOLDFAST_WORKSPACE_LOCK_TIMEOUT_MS",
  heartbeatTimeoutMs: "HOLDFAST_HEARTBEAT_TIMEOUT_MS",
  hostTimeoutMs: "HOLDFAST_HOST_TIMEOUT_MS",
} satisfies Partial<Record<keyof RunnerConfig, string>>;

export function configFromEnvironment(environment: Environment): RunnerConfig {
  const input: Record<string, string | number> = { home: resolveHome(environment) };
  for (const [key, name] of Object.entries(TEXT_VARIABLES)) {
    const text = environment[name];
    if (text) input[key] = text;
  }
  for (const [key, name] of Object.entries(NUMBER_VARIABLES)) {
    const text = environment[name];
    if (!text) continue;
    if (!(Number(text) > 0))
      throw new HoldfastError("invalid_config", `${name} is "${text}"; set it to a number above 0.`);
    input[key] = Number(text);
  }
  return resolveConfig(input as RunnerConfigInput);
}
