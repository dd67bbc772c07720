import type { Environment } from "../domain/environment.js";
import { HoldfastError } from "../domain/errors.js";
import { resolveHome } from "./addresses.js";
import { type RunnerConfig, type RunnerConfigInput, resolveConfig } from "./runner-config.js";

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
