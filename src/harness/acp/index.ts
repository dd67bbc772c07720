import type { ListedAcpAgent } from "../../domain/agent-definition.js";
import { createExternalAdapter } from "../external/adapter.js";
import type { HarnessAdapter } from "../port.js";

export interface AcpAdapterOptions {
  /** Commands that agents may name, beside those under `acp_agents` in the operator's file. */
  agents?: Record<string, ListedAcpAgent>;
}

/** The adapter for agents that speak the Agent Client Protocol. Creating it is free: `boot` loads the SDK. */
export function createAcpAdapter({ agents = {} }: AcpAdapterOptions = {}): HarnessAdapter {
  return createExternalAdapter({
    name: "acp",
    subagents: "gated",
    boot: async (config) => (await import("./engine.js")).bootAcp(config, agents),
  });
}
