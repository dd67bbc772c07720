import { setMaxListeners } from "node:events";
import { type RunnerConfig, resolveConfig } from "../../config/runner-config.js";
import type { HarnessAdapter, HarnessCapabilities, Turn, TurnOutcome } from "../port.js";
import { type OutsideEngine, RetryableError } from "./engine.js";
import { runOutsideTurn } from "./run-turn.js";

export interface Booted {
  engineFor(turn: Turn): Promise<OutsideEngine>;
  close?(): Promise<void>;
}

interface OutsideHarness {
  name: string;
  subagents: HarnessCapabilities["subagents"];
  boot(config: RunnerConfig): Promise<Booted>;
}

export function createOutsideAdapter({ name, subagents, boot }: OutsideHarness): HarnessAdapter {
  let running: { config: RunnerConfig; booted: Booted; shutdown: AbortController } | undefined;
  const turns = new Set<Promise<TurnOutcome>>();
  return {
    capabilities: { threadId: "engine", subagents },

    async boot(input) {
      if (running) return;
      const config = resolveConfig(input);
      running = { config, booted: await boot(config), shutdown: new AbortController() };
      setMaxListeners(0, running.shutdown.signal);
    },

    async runTurn(turn) {
      if (!running) {
        const message = `The ${name} adapter is not running; await adapter.boot(config) first.`;
        return { kind: "failed", error: { code: "engine_failed", message }, retryable: false };
      }
      const { config, booted, shutdown } = running;
      const outcome = runOutsideTurn({ turn, config, shutdown: shutdown.signal, engine: () => booted.engineFor(turn) });
      turns.add(outcome);
      return outcome.finally(() => turns.delete(outcome));
    },

    // A turn ends the engine that it started, so nothing is held for a session.
    async releaseSession() {},

    async shutdown() {
      const last = running;
      running = undefined;
      last?.shutdown.abort(new RetryableError("engine_failed", `The ${name} adapter was shut down during the turn.`));
      await Promise.all(turns);
      await last?.booted.close?.();
    },
  };
}
