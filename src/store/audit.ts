import type { JsonObject } from "../domain/json.js";
import { toRow } from "./rows.js";
import type { Transaction } from "./store.js";

interface AuditedAct {
  orgId: string;
  actorName: string;
  action: string;
  executionId?: string;
  /** Never a secret's value. */
  detail: JsonObject;
}

/** For acts that leave no row of their own to say who did them. Written in the transaction of the act. */
export async function recordAudit(tx: Transaction, { executionId, ...act }: AuditedAct): Promise<void> {
  const record = { ...act, id: tx.newId("aud"), executionId: executionId ?? null, createdAt: tx.now };
  await tx.db.insertInto("audit").values(toRow(record)).execute();
}
