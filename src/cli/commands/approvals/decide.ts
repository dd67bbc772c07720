import type { Approval, Client } from "../../../client/index.js";
import { commandOf } from "../../../client/narration.js";
import { HoldfastError } from "../../../domain/errors.js";
import type { JsonObject } from "../../../domain/json.js";
import { counted, quoted, shortId } from "../../../domain/text.js";
import { type Answer, approvalOfEdit } from "../../approvals/ask.js";
import { cardOf, located } from "../../approvals/card.js";
import { editOffer, parseArguments } from "../../approvals/edit.js";
import { showOffer } from "../../approvals/show.js";
import { offerToDecide } from "../../candidates.js";
import { openClient, persistently } from "../../control-plane.js";
import { EXIT } from "../../exit-status.js";
import { editOf } from "../../live/decisions.js";
import type { Reporting } from "../../options.js";
import { hasTerminal } from "../../terminal/keyboard.js";
import { outputColumns } from "../../terminal/layout.js";
import { note, print, printJson } from "../../terminal/print.js";
import { type Asking, choose, untilKeysRest } from "../../terminal/prompts.js";
import { closedError, whileOpen } from "./confirm.js";
import type { Verb } from "./index.js";

interface DecideOptions extends Reporting {
  binding?: string;
  comment?: string;
  edit?: boolean;
  command?: string;
  args?: string;
  all?: boolean;
  always?: boolean;
  acceptDrift?: boolean;
}

function editedArguments(offer: Approval, { command, args }: DecideOptions): JsonObject | undefined {
  if (command === undefined) return args === undefined ? undefined : parseArguments(args);
  if (commandOf(offer) !== undefined) return { ...offer.args, command };
  throw new HoldfastError("invalid_arguments", `This is a call to ${offer.tool}, not a shell command; use --args.`);
}

/** What the key will do, in full. */
function labelOf(offer: Approval, answer: Answer): string {
  const unknown = offer.reason === "outcome_unknown";
  const action = {
    approve: unknown ? "run it again" : "approve",
    approve_all: "approve this and all others of its tool",
    skip: unknown ? "carry on without it" : "skip it",
    reject: "reject it",
  }[answer.action];
  return [action, answer.always_allow && "always allow", answer.accept_drift && "accept changes"]
    .filter(Boolean)
    .join(", and ");
}

async function confirm(asking: Asking, offer: Approval, answer: Answer, edit: boolean): Promise<Answer | undefined> {
  let warning = await showOffer(asking, offer, { withRationale: true });
  if (answer.args) warning = await showOffer(asking, { ...offer, args: answer.args }, { title: "Run this instead?" });
  await untilKeysRest(asking);
  if (edit) {
    const args = await editOffer(asking, offer);
    return args && { ...answer, ...approvalOfEdit(offer, args) };
  }
  return choose(asking, warning, [
    { key: "y", label: labelOf(offer, answer), value: answer },
    { key: "n", label: "leave it waiting", value: undefined, also: ["escape"] },
  ]);
}

async function askPerson(client: Client, unlocated: Approval, answer: Answer, options: DecideOptions) {
  if (unlocated.state !== "open") throw closedError(unlocated);
  const offer = located(unlocated, (await client.executions.get(unlocated.execution_id)).workspace);
  if (hasTerminal()) return whileOpen(client, offer, (asking) => confirm(asking, offer, answer, Boolean(options.edit)));
  if (!options.json) print(cardOf(offer, { columns: outputColumns(), withRationale: true }).join("\n"));
  throw new HoldfastError(
    "invalid_request",
    `There is no terminal to ask in, so nothing was decided; read the call, then add --binding ${quoted(offer.binding)}.`,
  );
}

function outcomeOf(offer: Approval, { args }: Answer): string {
  const { id, tool, state, execution_id, approvals_needed, approved_by } = offer;
  if (state === "open") {
    return `Your approval counts. ${shortId(id)} needs ${counted(approvals_needed - approved_by.length, "more approver")}.`;
  }
  // The card above shows the call as it was offered.
  const edit = args ? ` as edited: ${editOf({ tool, args })}\n` : ". ";
  return `${shortId(id)} is ${state}${edit}Follow the agent: holdfast watch ${shortId(execution_id)}`;
}

export async function decide(verb: Verb, id: string | undefined, options: DecideOptions): Promise<void> {
  const client = await openClient();
  const offer = await offerToDecide(client, id);
  const asked: Answer = {
    action: options.all ? "approve_all" : verb,
    comment: options.comment,
    args: editedArguments(offer, options),
    accept_drift: options.acceptDrift,
    always_allow: options.always,
  };
  const answer = options.binding === undefined ? await askPerson(client, offer, asked, options) : asked;
  if (!answer) {
    note("Nothing was decided.");
    process.exitCode = EXIT.failed;
    return;
  }
  const decision = { ...answer, binding: options.binding ?? offer.binding };
  const decided = await persistently(() => client.approvals.decide(offer.id, decision));
  if (options.json) printJson(decided);
  else print(outcomeOf(decided, answer));
}
