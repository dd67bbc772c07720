// Works out the directory and environment of an agent's process, and opens the model relay for a profile.
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { loadOperatorFile } from "../../config/operator-file.js";
import type { RunnerConfig } from "../../config/runner-config.js";
import { pickVariables } from "../../domain/environment.js";
import { HoldfastError } from "../../domain/errors.js";
import type { JsonObject } from "../../domain/json.js";
import { resolveEndpoint } from "../../models/endpoint.js";
import { checkPriced, loadPrices } from "../../models/prices.js";
import { formatModelId as modelIdOf, resolveModel } from "../../models/spec.js";
import type { Bridge } from "../bridge/listener.js";
import { type Relay, relayModel } from "../bridge/model-relay.js";
import { gateUnverified, type Opening } from "../outside/engine.js";
import { instructionsOf } from "../outside/prompt.js";
import type { Choice } from "./choice.js";
import type { Profile } from "./profiles/profile.js";

/** An instance's variables are left out: they are for commands, and could configure the agent's shell back on. */
const HARMLESS_VARIABLES = ["USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ"];

export interface Launch {
  cwd: string;
  env: Record<string, string>;
  sessionMeta?: JsonObject | undefined;
  relay?: Relay;
}

export interface AcpParts {
  config: RunnerConfig;
  bridge: Bridge;
  choice: Choice;
}

export async function launchOf(opening: Opening, { config, bridge, choice }: AcpParts): Promise<Launch> {
  const { turn, exchange, stateDir, emptyDir, defer } = opening;
  const { name, profile } = choice;
  if (!profile) {
    // Such an agent runs commands by itself, so it gets no key of a cloud or of a provider in config.yaml.
    const names = Object.keys(turn.providers).filter((name) => /^(ANTHROPIC|OPENAI|HOLDFAST)_|_PROXY$/i.test(name));
    const providers = pickVariables(turn.providers, names);
    return {
      cwd: turn.workspaceDir,
      env: { ...turn.environment, ...providers, HOLDFAST_STATE_DIR: stateDir, ...choice.env },
    };
  }

  const { proxyEndpoint, primaryModel: fallback } = config;
  const { providers } = turn;
  const [modelConfig, prices] = await Promise.all([loadOperatorFile(config.home), loadPrices(config.home)]);
  const proxied = Boolean(proxyEndpoint);
  const model = resolveModel({ requested: turn.agent.model, providers, config: modelConfig, fallback, proxied });
  if (turn.agent.limits?.max_cost_usd !== undefined) checkPriced(prices, model);
  const proxy = proxyEndpoint ? { endpoint: proxyEndpoint, executionId: turn.executionId } : undefined;
  const endpoint = resolveEndpoint(model, { providers, config: modelConfig, proxy });
  const protocol = profile.protocols.find((spoken) => spoken === endpoint.protocol && !endpoint.vertex);
  if (!protocol) {
    const message = `${name} cannot use ${modelIdOf(model)}; name a model as anthropic:<name>, or one of a provider whose protocol is ${profile.protocols.join(" or ")}.`;
    throw new HoldfastError("invalid_agent", message);
  }
  const relay = await relayModel(bridge, {
    ...{ turn, exchange, endpoint, prices },
    inspect(request) {
      const finding = ungatedIn(request, profile);
      return finding ? gateUnverified(name, finding) : undefined;
    },
  });
  defer(() => {
    relay.close();
    return relay.recorded();
  });

  const homeDir = join(turn.engineDir, "home");
  await mkdir(homeDir, { recursive: true });
  const instructions = instructionsOf(turn);
  const { env, sessionMeta } = await profile.prepare({
    model,
    protocol,
    relay,
    instructions,
    stateDir,
    homeDir,
  });
  const inherited = pickVariables(turn.environment, HARMLESS_VARIABLES);
  return { cwd: emptyDir, env: { ...inherited, ...choice.env, ...env, HOME: homeDir }, sessionMeta, relay };
}

function ungatedIn({ tools, body }: { tools: string[]; body: string }, profile: Profile): string | undefined {
  // Agents shorten and respell long names, so the prefix decides. No other server is ever configured.
  const own = tools.filter((tool) => !tool.startsWith(profile.toolPrefix) && !profile.harmlessTools.includes(tool));
  if (own.length > 0) return `offered its model tools of its own (${own.slice(0, 10).join(", ")})`;
  return profile.ownReadMark && body.includes(profile.ownReadMark) ? "read a file by itself" : undefined;
}
