// Works out an ACP agent's command, directory and environment, and opens the model relay for one with a profile.
import { realpathSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { basename, delimiter, dirname, isAbsolute, join } from "node:path";
import type { RunnerConfig } from "../../config/runner-config.js";
import { ACP_PROFILES, type ListedAcpAgent } from "../../domain/agent-definition.js";
import { pickVariables } from "../../domain/environment.js";
import { HoldfastError } from "../../domain/errors.js";
import type { JsonObject } from "../../domain/json.js";
import { isWithin } from "../../domain/paths.js";
import { resolveEndpoint } from "../../models/endpoint.js";
import { formatModelId } from "../../models/spec.js";
import { tryOrUndefined } from "../../os/files.js";
import { findTrustedProgram, SYSTEM_PATH } from "../../os/programs.js";
import { type RelayedRequest, relayModel } from "../bridge/model-relay.js";
import type { Bridge } from "../bridge/server.js";
import type { EngineContext } from "../external/engine.js";
import { gateUnverified } from "../external/errors.js";
import { formatEngineInstructions } from "../external/prompt.js";
import type { Turn } from "../port.js";
import { loadTurnModels } from "../turn-models.js";
import { type AgentProfile, PROFILES } from "./profiles.js";

export interface AgentCommand {
  name: string;
  /** Undefined for an agent of which only the permission requests are gated. */
  profile: AgentProfile | undefined;
  argv: string[];
  env: Record<string, string>;
}

export function resolveAgentCommand(turn: Turn, listed: Record<string, ListedAcpAgent>): AgentCommand {
  const name = turn.agent.acp?.agent;
  const entry = name !== undefined && Object.hasOwn(listed, name) ? listed[name] : undefined;
  const profileName = entry ? entry.profile : ACP_PROFILES.find((known) => known === name);
  const profile = profileName && PROFILES[profileName];
  const command = entry?.command ?? profile?.command;
  if (name === undefined || command === undefined || !(profile || entry?.accept)) {
    const known = [...new Set([...ACP_PROFILES, ...Object.keys(listed)])].join(", ");
    const problem =
      name === undefined ? "The agent names no ACP agent" : `The operator has not accepted an ACP agent named ${name}`;
    throw new HoldfastError(
      "invalid_agent",
      `${problem}; set acp.agent to one of ${known}, or list it under acp_agents in config.yaml.`,
    );
  }

  // What the agent has written into the workspace must not become the agent, or its interpreter.
  const PATH = entry?.env?.PATH ?? excludeWorkspace(turn.workspaceDir, turn.environment.PATH ?? SYSTEM_PATH);
  const program = isAbsolute(command)
    ? findTrustedProgram(basename(command), dirname(command), [])
    : findTrustedProgram(command, PATH, [turn.workspaceDir]);
  if (!program) {
    const advice =
      profile && !entry
        ? `run: npm install -g ${profile.package}`
        : "correct its command under acp_agents in config.yaml.";
    throw new HoldfastError(
      "harness_not_installed",
      `The ACP agent ${name} needs the program ${command}, which was not found; ${advice}`,
    );
  }
  const argv = [isAbsolute(command) ? command : program, ...(entry?.args ?? profile?.args ?? [])];
  return { name, profile, argv, env: { PATH, ...entry?.env } };
}

function excludeWorkspace(workspaceDir: string, searchPath: string): string {
  const isOutside = (directory: string): boolean => {
    const realPath = isAbsolute(directory) ? tryOrUndefined(() => realpathSync(directory)) : undefined;
    return realPath !== undefined && !isWithin(workspaceDir, directory) && !isWithin(workspaceDir, realPath);
  };
  return searchPath.split(delimiter).filter(isOutside).join(delimiter) || SYSTEM_PATH;
}

/** An instance's variables are left out: they are for commands, and could configure the agent's shell back on. */
const HARMLESS_VARIABLES = ["USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ"];

export interface AgentLaunch {
  cwd: string;
  env: Record<string, string>;
  sessionMeta?: JsonObject | undefined;
  /** Why the latest model request failed, where those pass through the relay. */
  lastModelError?(): HoldfastError | undefined;
}

export interface AcpContext {
  config: RunnerConfig;
  bridge: Bridge;
  command: AgentCommand;
}

export async function prepareLaunch(
  context: EngineContext,
  { config, bridge, command }: AcpContext,
): Promise<AgentLaunch> {
  const { turn, exchange, stateDir, emptyDir, defer } = context;
  const { name, profile } = command;
  if (!profile) {
    // Such an agent runs commands by itself, so it gets no key of a cloud or of a provider in config.yaml.
    const names = Object.keys(turn.providers).filter((name) => /^(ANTHROPIC|OPENAI|HOLDFAST)_|_PROXY$/i.test(name));
    const providers = pickVariables(turn.providers, names);
    return {
      cwd: turn.workspaceDir,
      env: { ...turn.environment, ...providers, HOLDFAST_STATE_DIR: stateDir, ...command.env },
    };
  }

  const models = await loadTurnModels(turn, config);
  const model = models.choose(turn.agent.model);
  const endpoint = resolveEndpoint(model, models);
  const protocol = profile.protocols.find((spoken) => spoken === endpoint.protocol && !endpoint.vertex);
  if (!protocol) {
    const message = `${name} cannot use ${formatModelId(model)}; name a model as anthropic:<name>, or one of a provider whose protocol is ${profile.protocols.join(" or ")}.`;
    throw new HoldfastError("invalid_agent", message);
  }
  const inspect = (request: RelayedRequest) => findUngatedUse(request, name, profile);
  const relay = await relayModel(bridge, { turn, exchange, endpoint, prices: models.prices, inspect });
  defer(relay.close);

  const homeDir = join(turn.engineDir, "home");
  await mkdir(homeDir, { recursive: true });
  const instructions = formatEngineInstructions(turn);
  const { env, sessionMeta } = await profile.prepare({ model, protocol, relay, instructions, stateDir, homeDir });
  const inherited = pickVariables(turn.environment, HARMLESS_VARIABLES);
  const lastModelError = relay.lastError;
  return { cwd: emptyDir, env: { ...inherited, ...command.env, ...env, HOME: homeDir }, sessionMeta, lastModelError };
}

function findUngatedUse({ tools, body }: RelayedRequest, name: string, profile: AgentProfile) {
  // Agents shorten and respell long names, so the prefix decides. No other server is ever configured.
  const own = tools.filter((tool) => !tool.startsWith(profile.toolPrefix) && !profile.harmlessTools.includes(tool));
  if (own.length > 0)
    return gateUnverified(name, `offered its model tools of its own (${own.slice(0, 10).join(", ")})`);
  const hasRead = profile.ownReadMark && body.includes(profile.ownReadMark);
  return hasRead ? gateUnverified(name, "read a file by itself") : undefined;
}
