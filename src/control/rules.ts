import type { RememberedRule } from "../api/approvals.js";
import type { Page } from "../api/common.js";
import { listRuleRecords, removeRule } from "../store/approvals.js";
import { recordAudit } from "../store/audit.js";
import { resolveId } from "../store/lookup.js";
import type { PageRange } from "../store/records.js";
import { operation } from "./control.js";
import { oldestFirst, type PageRequest } from "./paging.js";

/** The rules that "always allow" has stored. */
export const listRules = operation("viewer", ({ store }, actor, page: PageRequest): Promise<Page<RememberedRule>> => {
  const rules = (range: PageRange) => listRuleRecords(store, actor.orgId, range);
  return oldestFirst(rules, page, ({ id, rule, scope, createdBy, createdAt }) => ({
    id,
    rule,
    scope,
    created_by: createdBy,
    created_at: createdAt,
  }));
});

export const revokeRule = operation("approver", ({ store }, { orgId, name }, typed: string) => {
  return store.write(async (tx) => {
    const id = await resolveId(tx, "rules", orgId, typed);
    const rule = await removeRule(tx, id);
    if (rule) await recordAudit(tx, { orgId, actorName: name, action: "revoke_rule", detail: rule });
  });
});
