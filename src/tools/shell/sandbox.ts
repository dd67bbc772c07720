import type { SandboxDefinition } from "../../domain/sandbox-definition.js";
import { SYSTEM_PATH } from "../../os/programs.js";
import { protectedPathsOf } from "../../policy/index.js";
import { openSandbox, type Sandbox } from "../../shell/sandbox/index.js";
import type { ToolScope } from "../tool.js";

/** A sandbox around the turn's workspace, for any program. */
export function sandboxFor(scope: ToolScope, definition: SandboxDefinition): Promise<Sandbox> {
  const { home, sessionId, workspaceDir, agent } = scope;
  const protectedPaths = (): string[] => [...protectedPathsOf({ workspaceDir, home, agent }), ...scope.protectedPaths];
  return openSandbox(
    () => ({ home, sessionId, workspaceDir, definition, protectedPaths: protectedPaths() }),
    `${SYSTEM_PATH}:${scope.environment.PATH ?? ""}`,
  );
}
