import { pathWithin } from "../../domain/containment.js";
import { locatorOf } from "../../shell/sandbox/layout.js";
import { privatePathsOf } from "../../shell/sandbox/private-paths.js";
import type { ToolScope } from "../tool.js";

/** Absolute paths in the workspace, with symlinks resolved. */
interface SandboxLimits {
  hidden: string[];
  readOnly: string[];
}

type Scope = Pick<ToolScope, "agent" | "environment" | "workspaceDir">;

const limitsByTurn = new WeakMap<Scope, SandboxLimits>();

/** File tools run in the worker, so they must keep by themselves to what the sandbox lets a command see and change. */
export function sandboxLimitsOf(scope: Scope): SandboxLimits {
  const limits = limitsByTurn.get(scope) ?? findLimits(scope);
  limitsByTurn.set(scope, limits);
  return limits;
}

function findLimits({ agent: { sandbox }, environment, workspaceDir }: Scope): SandboxLimits {
  if (!sandbox) return { hidden: [], readOnly: [] };
  const { hidden = [], read_only: readOnly = [] } = sandbox === true ? {} : sandbox;
  const locate = locatorOf(workspaceDir, environment);
  const inWorkspace = (paths: string[]): string[] =>
    paths.map((path) => locate(path).path).filter((path) => pathWithin(workspaceDir, path) !== undefined);
  return { hidden: inWorkspace([...privatePathsOf(environment), ...hidden]), readOnly: inWorkspace(readOnly) };
}
