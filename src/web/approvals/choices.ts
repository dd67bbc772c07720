import type { Identity } from "../../api/admin.js";
import type { Approval, Decision } from "../../client/index.js";
import { isMe } from "../access/account.js";

export interface Choice {
  name: "approve" | "edit" | "skip" | "reject" | "all" | "always" | "drift";
  label: string;
  key: string;
  look: "primary" | "plain" | "reject" | "quiet";
  decision: Omit<Decision, "binding">;
  /** A choice that needs words, or that reaches past this one call, takes a second step. */
  step?: { confirm: string; warning?: string; rule?: string };
}

/** What this person can do about this approval, in the order in which it is offered. */
export function choicesOf(approval: Approval, me: Identity): Choice[] {
  const approve: Choice = {
    name: "approve",
    label: "Approve",
    key: "y",
    look: "primary",
    decision: { action: "approve" },
  };
  const edit: Choice = {
    ...approve,
    name: "edit",
    label: "Edit",
    key: "e",
    look: "plain",
    step: { confirm: "Approve as edited" },
  };
  const skip: Choice = { name: "skip", label: "Skip", key: "s", look: "plain", decision: { action: "skip" } };
  const reject: Choice = {
    name: "reject",
    label: "Reject",
    key: "r",
    look: "reject",
    decision: { action: "reject" },
    step: { confirm: "Reject" },
  };

  if (approval.approved_by.some((name) => isMe(me, name))) return [edit, skip, reject];
  if (approval.reason !== "outcome_unknown") return [approve, edit, skip, reject, ...lastingChoicesOf(approval)];
  // Habit must not run a thing twice, so here the usual key only asks.
  const warning = "If it did its work the first time, it will now do it a second time.";
  return [
    { ...approve, label: "Run again", look: "plain", step: { confirm: "Run it again", warning } },
    edit,
    { ...skip, label: "Carry on without" },
    reject,
  ];
}

function lastingChoicesOf({ reason, tool, can_approve_all, suggested_rule }: Approval): Choice[] {
  const calls = tool === "execute" ? "shell command" : "call of this tool";
  const choices: (Choice | false)[] = [
    reason === "workspace_changed" && {
      name: "drift",
      label: "Accept drift",
      key: "d",
      look: "quiet",
      decision: { action: "approve", accept_drift: true },
      step: {
        confirm: "Approve and accept drift",
        warning: "For the rest of this run, approved calls will run even if files change after they were shown.",
      },
    },
    can_approve_all && {
      name: "all",
      label: "Approve all",
      key: "a",
      look: "quiet",
      decision: { action: "approve_all" },
      step: {
        confirm: "Approve all for this run",
        warning: `Every ${calls} of this run, waiting now or made later, will run without being shown. Deny rules still hold.`,
      },
    },
    suggested_rule !== undefined && {
      name: "always",
      label: "Always allow",
      key: "w",
      look: "quiet",
      decision: { action: "approve", always_allow: true },
      step: {
        confirm: "Approve and always allow",
        warning: "In this workspace, whatever matches this rule will run without asking, in later runs too:",
        rule: suggested_rule,
      },
    },
  ];
  return choices.filter((choice) => choice !== false);
}
