// `approve`, `skip`, `reject` and `answer` without `--binding` show the call and wait for the person.

import { setTimeout as sleep } from "node:timers/promises";
import type { Approval, Client } from "../../client/index.js";
import { HoldfastError, invalidRequest } from "../../domain/errors.js";
import { shellQuote, shortId } from "../../domain/text.js";
import { retryWhileUnavailable } from "../control-plane.js";
import { withDialog } from "../terminal/dialog.js";
import { hasTerminal, outputColumns, print } from "../terminal/print.js";
import { choose, type PromptContext, waitForTypingPause } from "../terminal/prompts.js";
import { formatCard, withFullDirectory } from "./card.js";
import { type Answer, approveEdited, editArguments, showCard } from "./prompt.js";

const POLL_MS = 1000;

/** The answer that the person confirmed, or undefined if they left the call waiting. */
export function confirmDecision(
  client: Client,
  listed: Approval,
  answer: Answer,
  options: { edit?: boolean; json?: boolean },
) {
  return askWhilePending(client, listed, options, (context, approval) =>
    confirm(context, approval, answer, options.edit),
  );
}

/** Ctrl-C gives undefined, and someone else's decision ends the prompt with an error. */
export async function askWhilePending<Reply>(
  client: Client,
  listed: Approval,
  options: { json?: boolean },
  ask: (context: PromptContext, approval: Approval) => Promise<Reply>,
): Promise<Reply | undefined> {
  if (listed.state !== "open") throw closedError(listed);
  const approval = withFullDirectory(listed, (await client.executions.get(listed.execution_id)).workspace);
  if (hasTerminal()) {
    return withDialog((context) =>
      Promise.race([ask(context, approval), failOnceClosed(client, approval.id, context.signal)]),
    );
  }
  if (!options.json) print(formatCard(approval, { columns: outputColumns(), withRationale: true }).join("\n"));
  throw invalidRequest(
    `There is no terminal to ask in, so nothing was decided; read the call, then add --binding ${shellQuote(approval.binding)}.`,
  );
}

async function confirm(context: PromptContext, approval: Approval, answer: Answer, edit?: boolean) {
  let warning = await showCard(context, approval, { withRationale: true });
  if (answer.args)
    warning = await showCard(context, { ...approval, args: answer.args }, { title: "Run this instead?" });
  await waitForTypingPause(context);
  if (edit) {
    const args = await editArguments(context, approval);
    return args && { ...answer, ...approveEdited(approval, args) };
  }
  return choose<Answer | undefined>(context, warning, [
    { key: "y", label: describeAnswer(approval, answer), value: answer },
    { key: "n", label: "leave it waiting", value: undefined, also: ["escape"] },
  ]);
}

/** What the key will do, in full. */
function describeAnswer(approval: Approval, answer: Answer): string {
  const unknown = approval.reason === "outcome_unknown";
  const action = {
    approve: unknown ? "run it again" : "approve",
    approve_all: "approve this and all others of its tool",
    skip: unknown ? "carry on without it" : "skip it",
    reject: "reject it",
    answer: "send this answer",
  }[answer.action];
  return [action, answer.always_allow && "always allow", answer.accept_drift && "accept changes"]
    .filter(Boolean)
    .join(", and ");
}

async function failOnceClosed(client: Client, id: string, signal: AbortSignal): Promise<never> {
  for (;;) {
    await sleep(POLL_MS, undefined, { signal });
    const approval = await retryWhileUnavailable(() => client.approvals.get(id), { signal, forMs: Infinity });
    if (approval.state !== "open") throw closedError(approval);
  }
}

function closedError({ id, state }: Approval): HoldfastError {
  return new HoldfastError("offer_closed", `The approval ${shortId(id)} is already ${state}; see holdfast approvals.`);
}
