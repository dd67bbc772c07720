import type { SandboxDefinition } from "../../domain/sandbox-definition.js";
import { SYSTEM_PATH } from "../../os/programs.js";
import { protectedPathsOf } from "../../policy/index.js";
import { openSandbox, type Sandbox } from "../../shell/sandbox/index.js";
import type { Shell } from "../../shell/shell.js";
import type { Tool, ToolScope } from "../tool.js";
import { executeTool } from "./execute.js";
import { readOutputTool } from "./read-output.js";

/** `execute` and `read_output`. Throws `sandbox_unavailable` if the agent asks for a sandbox that this host lacks. */
export async function shellTools(scope: ToolScope, shell: Shell): Promise<Tool[]> {
  shell.warm();
  const { sandbox: wanted } = scope.agent;
  const sandbox = wanted ? await sandboxFor(scope, wanted === true ? {} : wanted) : undefined;
  return [executeTool(scope, shell, sandbox), readOutputTool(scope)];
}

/** A sandbox around the turn's workspace, for any program. */
export function sandboxFor(scope: ToolScope, definition: SandboxDefinition): Promise<Sandbox> {
  const { home, sessionId, workspaceDir, agent } = scope;
  const protectedPaths = (): string[] => [...protectedPathsOf({ workspaceDir, home, agent }), ...scope.protectedPaths];
  return openSandbox(
    () => ({ home, sessionId, workspaceDir, definition, protectedPaths: protectedPaths() }),
    `${SYSTEM_PATH}:${scope.environment.PATH ?? ""}`,
  );
}
