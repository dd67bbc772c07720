import { type RunnerConfig, type RunnerConfigInput, resolveConfig } from "../../config/runner-config.js";
import type { HarnessAdapter } from "../port.js";

/** The adapter for `deepagents`. Creating it is free: the engine is loaded by `boot`. */
export function createDeepAgentAdapter(): HarnessAdapter {
  let booted: { config: RunnerConfig; engine: typeof import("./run-turn.js") } | undefined;
  return {
    capabilities: { threadId: "session", subagents: "gated" },
    async boot(input?: RunnerConfigInput) {
      booted = { config: resolveConfig(input), engine: await import("./run-turn.js") };
    },
    async runTurn(turn) {
      if (booted) return booted.engine.runTurn(turn, booted.config);
      const message = "The deep-agent adapter is not running; await adapter.boot(config) first.";
      return { kind: "failed", error: { code: "engine_failed", message }, retryable: false };
    },
    // A turn closes all that it opens, so nothing is held for a session.
    async releaseSession() {},
    async shutdown() {
      booted = undefined;
    },
  };
}

/** Copies conversations without loading the engine. */
export const loadForker = () => import("./checkpoints/fork.js");
