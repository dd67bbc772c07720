import type { RunnerConfigInput } from "../../config/runner-config.js";
import type { AgentDefinition } from "../../domain/agent-definition.js";
import type { ScriptedCall, ScriptedModel } from "../scripted-model/index.js";

type Config = Omit<RunnerConfigInput, "home" | "databaseUrl">;

/** How to run one adapter against the scripted model. */
export interface ContractSubject {
  /** The path or file URL of a module whose default export makes the adapter. It is loaded in processes of its own. */
  module: string | URL;
  /** The harness's id, for an adapter that cares. Default `under-test`. */
  harness?: string;
  /** The protocol that `turn.providers` is set up for. Default `openai`. */
  provider?: "anthropic" | "openai";
  /** Keys for the agent of each check. The kit sets `harness` and `policy`. */
  agent?: AgentDefinition | ((model: ScriptedModel) => AgentDefinition);
  /** Added to the variables of the adapter's process, which are otherwise PATH and the like, and the model's. */
  environment?: Record<string, string> | ((model: ScriptedModel) => Record<string, string>);
  config?: Config;
  /** Files for the temporary home, such as `config.yaml`. */
  homeFiles?: Record<string, string>;
  /** Options for Node, such as `["--import", "tsx"]`. */
  execArgv?: string[];
  /** The call with which a model hands `task` to a sub-agent. Without it, sub-agents are not shown to be gated. */
  delegate?(task: string): ScriptedCall;
  /** Settings under which the adapter gives up on a silent engine within seconds, if it has any. */
  impatient?: { config?: Config; agent?: AgentDefinition };
}
