import type { RunnerConfig } from "../config/runner-config.js";
import { HoldfastError } from "../domain/errors.js";
import type { HarnessAdapter, HarnessCapabilities } from "./port.js";

/** What is known of a harness without loading its engine. */
export interface HarnessDeclaration {
  id: string;
  activity: string;
  threadId: HarnessCapabilities["threadId"];
  create(): Promise<HarnessAdapter>;
}

export interface HarnessRegistry {
  declarations: readonly HarnessDeclaration[];
  /** The harness's one adapter, created and booted on first use. */
  adapter(id: string): Promise<HarnessAdapter>;
  shutdown(): Promise<void>;
}

export const BUILT_IN_HARNESSES: readonly HarnessDeclaration[] = [
  {
    id: "deep-agent",
    activity: "ExecuteDeepAgent",
    threadId: "session",
    create: async () => (await import("./deep-agent/index.js")).createDeepAgentAdapter(),
  },
];

export function createRegistry(declarations: readonly HarnessDeclaration[], config: RunnerConfig): HarnessRegistry {
  const adapters = new Map<string, Promise<HarnessAdapter>>();

  async function load(id: string): Promise<HarnessAdapter> {
    const declaration = declarations.find((declared) => declared.id === id);
    if (!declaration) throw new HoldfastError("harness_gone", `This worker has no harness named ${id}.`);
    const adapter = await declaration.create();
    await adapter.boot(config);
    return adapter;
  }

  return {
    declarations,
    adapter(id) {
      const adapter = adapters.get(id) ?? load(id);
      adapters.set(id, adapter);
      return adapter;
    },
    async shutdown() {
      await Promise.allSettled([...adapters.values()].map(async (adapter) => (await adapter).shutdown()));
    },
  };
}
