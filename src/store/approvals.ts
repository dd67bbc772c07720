import { approvalOf } from "../api/views.js";
import { bindingOf, shownOf } from "../domain/approval.js";
import type { Bound, CallRecord, Hold, OfferRecord } from "../domain/records.js";
import type { Exhibit } from "../domain/shown.js";
import { addMs } from "../domain/time.js";
import type { LockedExecution } from "./locked-execution.js";
import { toRow } from "./rows.js";
import type { Reader } from "./store.js";

export function openOffers({ db }: Reader, executionId: string): Promise<OfferRecord[]> {
  return db
    .selectFrom("offers")
    .selectAll()
    .where("executionId", "=", executionId)
    .where("state", "=", "open")
    .orderBy("position")
    .execute();
}

/** What a call's approval would be bound to now, and what its approver is to see of that. */
export interface Binding {
  bound: Bound;
  exhibits: Exhibit[];
}

export interface Sealing {
  snapshot: string;
  workspaceDir: string;
  ttlSeconds: number | undefined;
  /** By the call's id. */
  bindings?: ReadonlyMap<string, Binding>;
  exhibitsOf?(call: CallRecord): Exhibit[] | undefined;
}

export async function insertOffer(
  locked: LockedExecution,
  call: CallRecord,
  hold: Hold,
  sealing: Sealing,
): Promise<string> {
  const id = locked.newId("apr");
  const exhibits = [...(sealing.exhibitsOf?.(call) ?? []), ...(sealing.bindings?.get(call.id)?.exhibits ?? [])];
  const shown = { ...shownOf(call, hold, sealing.workspaceDir), exhibits: exhibits.length > 0 ? exhibits : undefined };
  const offer: OfferRecord = {
    id,
    orgId: locked.session.orgId,
    sessionId: call.sessionId,
    executionId: call.executionId,
    callId: call.id,
    position: call.position,
    state: "open",
    shown,
    terms: hold.terms,
    approvers: call.approvers,
    snapshot: sealing.snapshot,
    binding: bindingOf(id, shown, sealing.snapshot),
    createdAt: locked.now,
    expiresAt: sealing.ttlSeconds === undefined ? null : addMs(locked.now, sealing.ttlSeconds * 1000),
    closedAt: null,
  };
  await locked.db.insertInto("offers").values(toRow(offer)).execute();
  locked.emit({ type: "approval.offered", approval: approvalOf(offer) });
  return id;
}

export async function bindCall({ db }: LockedExecution, callId: string, hold: Hold): Promise<void> {
  await db.updateTable("calls").set(toRow({ hold })).where("id", "=", callId).execute();
}

/** The ids of the people who accepted drift with an approval in this execution. */
export async function driftAccepters({ db }: Reader, executionId: string): Promise<Set<string>> {
  const decisions = await db
    .selectFrom("decisions")
    .select("actorId")
    .where("executionId", "=", executionId)
    .where("acceptDrift", "=", true)
    .where("action", "in", ["approve", "approve_all"])
    .execute();
  return new Set(decisions.map(({ actorId }) => actorId));
}

export async function cancelOffers(locked: LockedExecution): Promise<void> {
  await locked.db
    .updateTable("offers")
    .set({ state: "cancelled", closedAt: locked.now })
    .where("executionId", "=", locked.execution.id)
    .where("state", "=", "open")
    .execute();
}
