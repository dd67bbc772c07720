// The settings that a person can choose by name. Every command loads this file, so it imports no package.
import type { AgentDefinition } from "./agent-definition.js";

export const PRESETS = {
  sandbox: "Commands run unasked in a sandbox: they write only in the workspace, and reach only package registries.",
  "read-only": "Commands that only read run unasked. The others ask.",
  ask: "Every command asks.",
} as const;

export type Preset = keyof typeof PRESETS;

export const PRESET_NAMES = Object.keys(PRESETS) as Preset[];

/** The agent with this preset in place of its own. Its rules, its sandbox and the network that it names stay. */
export function applyPreset(agent: AgentDefinition, preset: Preset): AgentDefinition {
  const { preset: own, ...rules } = agent.policy ?? {};
  const policy = preset === "ask" ? rules : { ...rules, preset };
  if (preset !== "sandbox") return { ...agent, policy, ...(own === "sandbox" && { sandbox: agent.sandbox || true }) };
  const sandbox = typeof agent.sandbox === "object" ? agent.sandbox : {};
  if (sandbox.hosts || sandbox.network !== undefined) return { ...agent, policy };
  return { ...agent, policy, sandbox: { ...sandbox, hosts: ["registries"] } };
}
