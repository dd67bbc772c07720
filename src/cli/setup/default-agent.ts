// The agent of a run that names none: the project's file, as far as it is trusted, and the person's preset.
import type { AgentDefinition } from "../../client/index.js";
import type { Preset } from "../../domain/presets.js";
import { visibleLine } from "../../domain/visible.js";
import { note } from "../terminal/print.js";
import { readRememberedPreset } from "./answers.js";
import { findProjectFile } from "./project-path.js";
import type { Terminal } from "./questions.js";

/** Who is there. With no terminal, nobody is, and a remembered preset does not count. */
export interface Presence {
  terminal?: Terminal;
  /** Off where the output is for a program. */
  mayAsk?: boolean;
}

export interface ProjectAgent {
  agent: AgentDefinition;
  /** Set if the agent is the whole of this file. */
  trustedPath?: string;
}

export async function loadProjectAgent(workspaceDir: string, { terminal, mayAsk }: Presence): Promise<ProjectAgent> {
  const path = findProjectFile(workspaceDir);
  if (!path) return { agent: {} };
  const { keepRestrictions, loadProjectFile } = await import("./project-file.js");
  const file = await loadProjectFile(path, workspaceDir);
  const isTrusted =
    file.trust === "trusted" ||
    (terminal && mayAsk && (await (await import("./questions.js")).askToTrust(terminal, file, "run without it")));
  if (isTrusted) return { agent: file.agent, trustedPath: path };
  const state = file.trust === "changed" ? "has changed since you trusted it" : "is not trusted";
  note(`${visibleLine(path)} ${state}, so only its ask and deny rules count. Review it with: holdfast trust`);
  return { agent: keepRestrictions(file.agent) };
}

/** The person's own preset, which is asked for the first time. A project's own choice outranks it. */
export async function chooseDefaultPreset(
  { policy, sandbox }: AgentDefinition,
  { terminal, mayAsk }: Presence,
): Promise<Preset | undefined> {
  if (!terminal || policy?.preset || policy?.default || sandbox === false) return undefined;
  return readRememberedPreset() ?? (mayAsk ? (await import("./questions.js")).askForPreset(terminal) : undefined);
}
