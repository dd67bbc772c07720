import type { Approval } from "../../client/index.js";
import { findShellCommand } from "../../client/narration.js";
import { visibleLine } from "../../domain/visible.js";
import type { IconName } from "../controls/icon.js";

export const REASONS: Record<Approval["reason"], { label: string; icon: IconName }> = {
  policy: { label: "Needs approval", icon: "shield" },
  workspace_changed: { label: "Workspace changed", icon: "changed" },
  outcome_unknown: { label: "Outcome unknown", icon: "warning" },
};

export function titleOf(approval: Approval): string {
  const isShell = findShellCommand(approval) !== undefined;
  const what = isShell ? "this command" : `this call to ${visibleLine(approval.tool)}`;
  if (approval.reason === "outcome_unknown") return `Nobody saw ${what} end`;
  if (approval.reason === "workspace_changed") return `Files changed. Still run ${what}?`;
  return isShell ? "Run this command?" : `Allow ${what}?`;
}
