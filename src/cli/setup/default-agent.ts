// The agent of a run that names none: the project's file, as far as it is trusted, and the person's preset.
import type { AgentDefinition } from "../../client/index.js";
import type { Preset } from "../../domain/presets.js";
import { visibleLine } from "../../domain/visible.js";
import { note } from "../terminal/print.js";
import { readRememberedPreset } from "./answers.js";
import type { ProjectFile } from "./project-file.js";
import { listProjectFiles } from "./project-path.js";
import type { Terminal } from "./questions.js";

/** Who is there. With no terminal, nobody is, and a remembered preset does not count. */
export interface Presence {
  terminal?: Terminal;
  /** Off where the output is for a program. */
  mayAsk?: boolean;
}

export interface ProjectAgent {
  agent: AgentDefinition;
  /** The file whose whole content counts. */
  trustedPath?: string;
}

/** An agent can write a file in a subdirectory, so one that is not trusted must not hide the files above it. */
export async function loadProjectAgent(workspaceDir: string, { terminal, mayAsk }: Presence): Promise<ProjectAgent> {
  const paths = listProjectFiles(workspaceDir);
  if (paths.length === 0) return { agent: {} };
  const { addRestrictions, loadProjectFile } = await import("./project-file.js");
  const untrusted: AgentDefinition[] = [];
  for (const path of paths) {
    const file = await loadProjectFile(path, workspaceDir);
    const isTrusted =
      file.trust === "trusted" ||
      (terminal && mayAsk && (await (await import("./questions.js")).askToTrust(terminal, file, "run without it")));
    if (isTrusted) return { agent: addRestrictions(file.agent, untrusted), trustedPath: path };
    note(describeUntrusted(file));
    untrusted.push(file.agent);
  }
  return { agent: addRestrictions({}, untrusted) };
}

export function describeUntrusted({ path, trust }: ProjectFile): string {
  const state = trust === "changed" ? "has changed since you trusted it" : "is not trusted";
  return `${visibleLine(path)} ${state}, so only its ask and deny rules count. Review it with: holdfast trust`;
}

/** Whether the agent says itself what runs unasked, and so outranks the person's preset. */
export const setsOwnPreset = ({ policy, sandbox }: AgentDefinition): boolean =>
  Boolean(policy?.preset || policy?.default) || sandbox === false;

/** The person's own preset, which is asked for the first time. */
export async function chooseDefaultPreset(
  agent: AgentDefinition,
  { terminal, mayAsk }: Presence,
): Promise<Preset | undefined> {
  if (!terminal || setsOwnPreset(agent)) return undefined;
  return readRememberedPreset() ?? (mayAsk ? (await import("./questions.js")).askForPreset(terminal) : undefined);
}
