import { SYSTEM_PATH } from "../../os/programs.js";
import { coveredBy } from "../../policy/index.js";
import type { ToolScope } from "../tool.js";

/** Nobody is at a terminal. An editor that fails is better than one that accepts whatever it is given. */
const UNATTENDED = {
  TERM: "dumb",
  NO_COLOR: "1",
  PAGER: "cat",
  GIT_PAGER: "cat",
  EDITOR: "false",
  VISUAL: "false",
  GIT_EDITOR: "false",
  GIT_SEQUENCE_EDITOR: "false",
  GIT_MERGE_AUTOEDIT: "no",
  GIT_TERMINAL_PROMPT: "0",
  GCM_INTERACTIVE: "never",
  SSH_ASKPASS_REQUIRE: "never",
  DEBIAN_FRONTEND: "noninteractive",
};

/** A secret is added only when its grant covers every command in the text. */
export async function environmentFor(command: string, scope: ToolScope): Promise<Record<string, string>> {
  const environment: Record<string, string> = { PATH: SYSTEM_PATH, ...UNATTENDED, ...scope.environment };
  for (const [name, value] of Object.entries(scope.secrets)) {
    const prefixes = scope.agent.secrets?.[name]?.commands;
    if (prefixes?.length && (await coveredBy(command, prefixes))) environment[name] = value;
  }
  return environment;
}
