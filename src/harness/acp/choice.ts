// Decides which command an agent definition means, and how far it can be gated.
import { realpathSync } from "node:fs";
import { basename, delimiter, dirname, isAbsolute } from "node:path";
import { ACP_PROFILES, type AcpProfileName, type ListedAcpAgent } from "../../domain/acp-definition.js";
import { isWithin } from "../../domain/containment.js";
import { HoldfastError } from "../../domain/errors.js";
import { findTrustedProgram as findProgram, SYSTEM_PATH } from "../../os/programs.js";
import type { Turn } from "../port.js";
import { claudeCode } from "./profiles/claude-code.js";
import { opencode } from "./profiles/opencode.js";
import type { Profile } from "./profiles/profile.js";

const PROFILES: Record<AcpProfileName, Profile> = { opencode, "claude-code": claudeCode };

export interface Choice {
  name: string;
  /** Undefined for an agent of which only the permission requests are gated. */
  profile: Profile | undefined;
  argv: string[];
  env: Record<string, string>;
}

export function chooseAgent(turn: Turn, listed: Record<string, ListedAcpAgent>): Choice {
  const name = turn.agent.acp?.agent;
  const entry = name !== undefined && Object.hasOwn(listed, name) ? listed[name] : undefined;
  const profileName = entry ? entry.profile : ACP_PROFILES.find((known) => known === name);
  const profile = profileName && PROFILES[profileName];
  const command = entry?.command ?? profile?.command;
  if (name === undefined || command === undefined || !(profile || entry?.accept)) {
    const known = [...new Set([...ACP_PROFILES, ...Object.keys(listed)])].join(", ");
    const fault =
      name === undefined ? "The agent names no ACP agent" : `The operator has not accepted an ACP agent named ${name}`;
    throw new HoldfastError(
      "invalid_agent",
      `${fault}; set acp.agent to one of ${known}, or list it under acp_agents in config.yaml.`,
    );
  }

  // What the agent has written into the workspace must not become the agent, or its interpreter.
  const PATH = entry?.env?.PATH ?? outsideOf(turn.workspaceDir, turn.environment.PATH ?? SYSTEM_PATH);
  const program = isAbsolute(command)
    ? findProgram(basename(command), dirname(command), [])
    : findProgram(command, PATH, [turn.workspaceDir]);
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

function outsideOf(workspaceDir: string, searchPath: string): string {
  const isOutside = (directory: string): boolean => {
    try {
      return (
        isAbsolute(directory) && ![directory, realpathSync(directory)].some((path) => isWithin(workspaceDir, path))
      );
    } catch {
      return false;
    }
  };
  return searchPath.split(delimiter).filter(isOutside).join(delimiter) || SYSTEM_PATH;
}
