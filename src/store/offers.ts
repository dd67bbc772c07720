import { bindingOf, shownOf } from "../domain/offer.js";
import type { CallRecord, Hold, OfferRecord } from "../domain/records.js";
import { addMs } from "../domain/time.js";
import { approvalOf } from "../domain/views.js";
import type { Exhibit } from "../domain/wire.js";
import type { Queries } from "./database.js";
import type { LockedExecution } from "./locked-execution.js";
import { toRow } from "./rows.js";

export function openOffers(db: Queries, executionId: string): Promise<OfferRecord[]> {
  return db
    .selectFrom("offers")
    .selectAll()
    .where("executionId", "=", executionId)
    .where("state", "=", "open")
    .orderBy("position")
    .execute();
}

export interface Sealing {
  snapshot: string;
  workspaceDir: string;
  ttlSeconds: number | undefined;
  exhibitsOf?(call: CallRecord): Exhibit[] | undefined;
}

export async function insertOffer(
  locked: LockedExecution,
  call: CallRecord,
  hold: Hold,
  sealing: Sealing,
): Promise<string> {
  const id = locked.newId("apr");
  const shown = { ...shownOf(call, hold, sealing.workspaceDir), exhibits: sealing.exhibitsOf?.(call) };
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

export async function cancelOffers(locked: LockedExecution): Promise<void> {
  await locked.db
    .updateTable("offers")
    .set({ state: "cancelled", closedAt: locked.now })
    .where("executionId", "=", locked.execution.id)
    .where("state", "=", "open")
    .execute();
}
