import type { JsonObject } from "../../../domain/json.js";
import type { ModelSpec } from "../../../models/spec.js";
import type { RelayProtocol } from "../../bridge/model-relay.js";

export interface ProfileInput {
  model: ModelSpec;
  protocol: RelayProtocol;
  /** The model relay, and the token that stands in for the provider's key. */
  relay: { url: string; token: string };
  instructions: string;
  stateDir: string;
  /** The agent's `HOME`. Nothing in it has to last. */
  homeDir: string;
}

/** How one agent is started with its own shell, file tools and settings switched off. */
export interface Profile {
  /** What to install, at the version that is tested. */
  package: string;
  command: string;
  args: string[];
  protocols: readonly RelayProtocol[];
  /** What the agent puts before the name of each of our tools. */
  toolPrefix: string;
  /** The agent's own tools that touch nothing outside it. A model may be offered no other. */
  harmlessTools: readonly string[];
  /** Stands in a model request when the agent has read a file by itself. */
  ownReadMark?: string;
  prepare(input: ProfileInput): Promise<{ env: Record<string, string>; sessionMeta?: JsonObject }>;
}

/** Longer than any command's deadline, and still a number that a timer takes. */
export const TOOL_TIMEOUT_MS = 8 * 24 * 60 * 60 * 1000;
