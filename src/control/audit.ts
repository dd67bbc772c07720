import type { AuditEntry } from "../api/admin.js";
import { type AuditScope, readAuditTrail } from "../store/audit.js";
import type { Control } from "./control.js";

/** Who did what, oldest first. */
export function auditTrail({ store }: Control, scope: AuditScope): AsyncGenerator<AuditEntry, void> {
  return readAuditTrail(store, scope);
}
