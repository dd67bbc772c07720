import type { Approval, ExecutionEvent } from "../../client/index.js";
import type { JsonObject } from "../../domain/json.js";
import { visibleLine } from "../../domain/visible.js";
import type { IconName } from "../controls/icon.js";

export type Decided = Extract<ExecutionEvent, { type: "approval.decided" }>;

export interface Verdict {
  words: string;
  tone: "good" | "bad" | "plain";
  comment?: string;
}

export const REASONS: Record<Approval["reason"], { label: string; icon: IconName }> = {
  policy: { label: "Needs approval", icon: "shield" },
  workspace_changed: { label: "Workspace changed", icon: "changed" },
  outcome_unknown: { label: "Outcome unknown", icon: "warning" },
};

export const commandOf = ({ tool, args }: { tool: string; args: JsonObject }): string | undefined =>
  tool === "execute" && typeof args.command === "string" ? args.command : undefined;

export const subjectOf = (call: Pick<Approval, "tool" | "args" | "message">): string => commandOf(call) ?? call.message;

export function titleOf(approval: Approval): string {
  const isShell = commandOf(approval) !== undefined;
  const what = isShell ? "this command" : `this call to ${visibleLine(approval.tool)}`;
  if (approval.reason === "outcome_unknown") return `Nobody saw ${what} end`;
  if (approval.reason === "workspace_changed") return `Files changed. Still run ${what}?`;
  return isShell ? "Run this command?" : `Allow ${what}?`;
}

export function verdictOf({
  action,
  state,
  by,
  comment,
}: Pick<Decided, "action" | "state" | "by" | "comment">): Verdict {
  const name = visibleLine(by);
  if (action === "expire") return { words: "Expired, which counts as a rejection", tone: "bad" };
  if (action === "reject") return { words: `Rejected by ${name}`, tone: "bad", comment };
  if (action === "skip") return { words: `Skipped by ${name}`, tone: "plain", comment };
  const more = action === "approve_all" ? ", with all later calls of this tool" : "";
  return {
    words: `Approved by ${name}${state === "open" ? "; another approver is needed" : more}`,
    tone: "good",
    comment,
  };
}
