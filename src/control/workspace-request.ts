// From the workspace that a request asks for to the one that its session records.
import { dirname } from "node:path";
import type { ExecutionRequest, WorkspaceRequest } from "../api/executions.js";
import type { AgentDefinition } from "../domain/agent-definition.js";
import { pathWithin } from "../domain/paths.js";
import { type Workspace, worktreeSource } from "../domain/records.js";
import { shellQuote } from "../domain/text.js";
import { findMainPath } from "../workspace/checkout.js";
import { checkUserDirectory } from "../workspace/prepare.js";
import { planWorktree } from "../workspace/worktree.js";

/** For a new session. Nothing is made yet. */
export async function planWorkspace(
  request: ExecutionRequest,
  agent: AgentDefinition,
  home: string,
): Promise<Workspace> {
  const { workspace, message, agent_file: agentFile } = request;
  const setup = agent.setup?.length ? agent.setup : undefined;
  if (!workspace || "repo" in workspace) return { kind: "managed", ...workspace, setup };
  const path = await checkUserDirectory(workspace.path, home);
  if (!workspace.worktree) return { kind: "directory", path, mainPath: await findMainPath(path) };

  const worktree = await planWorktree(path, message);
  // A project inside a larger repository is set up in its own directory.
  const project = agentFile && dirname(agentFile).endsWith("/.holdfast") && dirname(dirname(agentFile));
  const inner = project && pathWithin(worktree.top, project);
  const enter = inner ? `cd ${shellQuote(`./${inner}`)} && ` : "";
  return { kind: "managed", worktree, setup: setup?.map((command) => enter + command) };
}

/** Whether the request asks for the workspace that a session has. */
export async function namesWorkspace(request: WorkspaceRequest, workspace: Workspace, home: string): Promise<boolean> {
  if ("repo" in request)
    return workspace.kind === "managed" && workspace.repo === request.repo && workspace.ref === request.ref;
  const path = await checkUserDirectory(request.path, home);
  if (workspace.kind === "directory") return !request.worktree && workspace.path === path;
  return Boolean(request.worktree && workspace.worktree && worktreeSource(workspace.worktree) === path);
}
