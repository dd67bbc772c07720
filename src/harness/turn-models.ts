import { loadOperatorFile } from "../config/operator-file.js";
import type { RunnerConfig } from "../config/runner-config.js";
import { checkPriced, loadPrices } from "../models/prices.js";
import { type ModelSpec, resolveModel } from "../models/spec.js";
import type { Turn } from "./port.js";

export type TurnModels = Awaited<ReturnType<typeof loadTurnModels>>;

/** The keys, settings and prices with which a turn reaches its models. */
export async function loadTurnModels(
  { providers, agent, executionId }: Turn,
  { home, proxyEndpoint, primaryModel: fallback }: RunnerConfig,
) {
  const [config, prices] = await Promise.all([loadOperatorFile(home), loadPrices(home)]);
  return {
    providers,
    config,
    prices,
    proxy: proxyEndpoint ? { endpoint: proxyEndpoint, executionId } : undefined,
    /** Refuses a model that could not be called, or whose cost could not be limited. */
    choose(requested: string | undefined): ModelSpec {
      const spec = resolveModel({ requested, providers, config, fallback, proxied: Boolean(proxyEndpoint) });
      if (agent.limits?.max_cost_usd !== undefined) checkPriced(prices, spec);
      return spec;
    },
  };
}
