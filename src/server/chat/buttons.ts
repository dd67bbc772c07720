// A button carries one choice on one approval, signed together with the binding that its message showed and the topic
// or channel that it was sent to. It is good for nothing else, and it says nothing of who pressed it.
import { timingSafeEqual } from "node:crypto";
import type { Decision } from "../../api/approvals.js";
import { toPerson } from "../../control/access.js";
import { decide } from "../../control/approvals.js";
import { type Control, checkRole } from "../../control/control.js";
import { findCurrentCaller } from "../../control/tokens.js";
import { HoldfastError } from "../../domain/errors.js";
import { LOCAL_ORG_ID } from "../../domain/ids.js";
import type { Logger } from "../../domain/logger.js";
import { readQuestion } from "../../domain/question.js";
import type { ApprovalRecord } from "../../domain/records.js";
import { findApprovalRecord, listDecisions, loadApproval } from "../../store/approvals.js";
import { enqueue } from "../../store/outbox.js";
import type { Store } from "../../store/store.js";
import type { Choice } from "./card.js";
import type { ChatService } from "./service.js";

const BUTTON_VALUE = /^(apr_\w{1,40})\.(approve|skip|reject|[1-9]\d?)\.[\w-]+$/;

export interface Press<Service extends ChatService = ChatService> {
  service: Service;
  approval: ApprovalRecord;
  choice: Choice;
}

export function signButton({ vault }: Store, { service, approval: { id, binding }, choice }: Press): string {
  return `${id}.${choice}.${vault.sign([service.queue, id, binding, choice].join(" "))}`;
}

export function isSameSecret(given: string, expected: string): boolean {
  const [a, b] = [Buffer.from(given), Buffer.from(expected)];
  return a.length === b.length && timingSafeEqual(a, b);
}

/** Finds which of the services a button was made for. */
export async function readButton<Service extends ChatService>(store: Store, services: Service[], value: string) {
  const [, id, choice] = BUTTON_VALUE.exec(value) ?? [];
  const approval = id === undefined ? undefined : await findApprovalRecord(store, id);
  const press = (approval ? services.map((service) => ({ service, approval, choice: choice as Choice })) : []).find(
    (candidate) => isSameSecret(value, signButton(store, candidate)),
  );
  if (press) return press;
  throw new HoldfastError(
    "forbidden",
    "Holdfast did not make this button, or its run or its receiver has been removed; decide on the page.",
  );
}

/** A person's rights as they are now, so that revoking someone ends the buttons that they already have. */
export function findCaller(store: Store, { definition: { org_id = LOCAL_ORG_ID } }: ChatService, name: string) {
  return findCurrentCaller(store, org_id, toPerson(org_id, name), store.now());
}

export async function decideByPress(control: Control, press: Press, name: string, log: Logger): Promise<void> {
  const { service, approval } = press;
  const caller = await findCaller(control.store, service, name);
  if (!caller)
    throw new HoldfastError("forbidden", `${name} has no token or recent sign-in; sign in, or ask an admin.`);
  if (approval.shown.reason !== "question") checkRole(caller, "approver");
  const decision = toDecision(press);
  // To the API the same decision again is a success. A person should hear that it changed nothing.
  const hasVoted = (await listDecisions(control.store, approval.id)).some(
    ({ actorId, action }) => actorId === caller.id && action === decision.action,
  );
  // Read after the decisions: the first tap of a double tap may have closed it meanwhile.
  const { state } = await loadApproval(control.store, approval.id);
  if (state !== "open") {
    const last = (await listDecisions(control.store, approval.id)).at(-1);
    const by = last && !["expired", "cancelled", "replaced"].includes(state) ? `, by ${last.actorName}` : "";
    throw new HoldfastError("offer_closed", `This is already ${state}${by}.`);
  }
  if (hasVoted)
    throw new HoldfastError("conflict", "You have already approved this call; it is waiting for a different approver.");

  const { id, execution_id, session_id } = await decide(control, caller, approval.id, decision);
  const fields = { approval_id: id, execution_id, session_id, action: decision.action, by: name };
  log.info({ ...fields, receiver: service.name }, "approval.decided");
}

function toDecision({ approval: { binding, shown }, choice }: Press): Decision {
  if (choice === "approve" || choice === "skip" || choice === "reject") return { action: choice, binding };
  return { action: "answer", binding, comment: readQuestion(shown.args).options[Number(choice) - 1] };
}

/** Neither service shows the reply to a press, so the reason goes out as a message. */
export async function explainRefusal(store: Store, service: ChatService, error: HoldfastError, about: string) {
  const note = { about, text: `Your press changed nothing. ${error.message}` };
  await store.write((tx) => enqueue(tx, { kind: service.queue, note }), { synced: false });
}
