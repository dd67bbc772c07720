import { explainRule } from "../domain/rule-text.js";
import { listRuleRecords, removeRule } from "../store/approvals.js";
import { resolveId } from "../store/lookup.js";
import { audit, operation } from "./control.js";
import { type PageRequest, pageByCreation } from "./paging.js";

/** The rules that "always allow" has stored. */
export const listRules = operation("viewer", ({ store }, caller, page: PageRequest) =>
  pageByCreation(
    page,
    (range) => listRuleRecords(store, caller.orgId, range),
    ({ id, rule, scope, createdBy, createdAt }) => ({
      id,
      ...explainRule(rule),
      scope,
      created_by: createdBy,
      created_at: createdAt,
    }),
  ),
);

export const revokeRule = operation("approver", ({ store }, caller, id: string) =>
  store.write(async (tx) => {
    const rule = await removeRule(tx, await resolveId(tx, "rules", caller.orgId, id));
    if (rule) await audit(tx, caller, "revoke_rule", rule);
  }),
);
