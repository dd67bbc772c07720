import { ruleSchema } from "../../api/approvals.js";
import { listRules, revokeRule } from "../../control/rules.js";
import { pageQuery, pageSchema, route } from "../route.js";

export const ruleRoutes = {
  listRules: route("GET /v1/rules", listRules, {
    summary: "List the rules that `always_allow` has stored",
    query: pageQuery,
    reply: [200, "A page of rules, oldest first.", pageSchema(ruleSchema)],
    handle: (list, { query }) => list(query),
  }),

  deleteRule: route("DELETE /v1/rules/{id}", revokeRule, {
    summary: "Revoke a remembered rule",
    reply: [204, "It is revoked."],
    handle: (revoke, { params }) => revoke(params.id),
  }),
};
