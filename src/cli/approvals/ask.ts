import type { Approval, Decision } from "../../client/index.js";
import { commandOf } from "../../client/narration.js";
import { canonicalJson, type JsonObject } from "../../domain/json.js";
import { visibleLine } from "../../domain/visible.js";
import { type Asking, type Choice, choose, readLine, untilKeysRest } from "../terminal/prompts.js";
import { editOffer } from "./edit.js";

export type Answer = Omit<Decision, "binding">;

type Picked = Answer | "edit" | "reject";

/** Only what the control plane would accept for this offer. */
export function choicesOf(offer: Approval): Choice<Picked>[] {
  const unknown = offer.reason === "outcome_unknown";
  const all = commandOf(offer) === undefined ? `${visibleLine(offer.tool)} calls` : "commands";
  const choices: (Choice<Picked> | false)[] = [
    { key: "y", label: unknown ? "run it again" : "approve", value: { action: "approve" } },
    offer.reason === "workspace_changed" && {
      key: "d",
      label: "approve, and accept changes for the rest of this run",
      value: { action: "approve", accept_drift: true },
    },
    { key: "e", label: "edit", value: "edit" },
    { key: "s", label: unknown ? "carry on without it" : "skip", value: { action: "skip" } },
    { key: "r", label: "reject", value: "reject", also: ["n"] },
    !unknown &&
      offer.can_approve_all && { key: "a", label: `approve all ${all} in this run`, value: { action: "approve_all" } },
    !unknown &&
      offer.suggested_rule !== undefined && {
        key: "w",
        label: "always allow",
        value: { action: "approve", always_allow: true },
      },
  ];
  return choices.filter((choice) => choice !== false);
}

/** An edit that changed nothing is a plain approval, which does not void another approver's vote. */
export function approvalOfEdit(offer: Approval, args: JsonObject): Answer {
  return canonicalJson(args) === canonicalJson(offer.args) ? { action: "approve" } : { action: "approve", args };
}

/** Asks about an offer that has been shown, until the person gives an answer. */
export async function askAbout(asking: Asking, offer: Approval, warning: string): Promise<Answer> {
  for (;;) {
    await untilKeysRest(asking);
    const pick = await choose(asking, warning, choicesOf(offer));
    if (pick === "edit") {
      const args = await editOffer(asking, offer);
      if (args) return approvalOfEdit(offer, args);
    } else if (pick === "reject") {
      const reason = await readLine(asking, "Tell the agent why, if you like. Enter rejects, Esc goes back.");
      if (reason !== undefined) return { action: "reject", comment: reason.trim() || undefined };
    } else return pick;
  }
}
