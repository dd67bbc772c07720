import {
  approvalReportSchema,
  approvalSchema,
  decidedApprovalSchema,
  decisionSchema,
  ruleSchema,
} from "../../api/approvals.js";
import { approvalFilterSchema } from "../../api/filters.js";
import { readApproval } from "../../control/approval-report.js";
import { decide, listApprovals } from "../../control/approvals.js";
import { listRules, revokeRule } from "../../control/rules.js";
import { idText, pageQuery, pageSchema, route } from "../route.js";
export const approvalRoutes = {
  listApprovals: route("GET /v1/approvals", listApprovals, {
    summary: "List the pending approvals, longest waiting first",
    query: pageQuery.extend({ execution_id: idText.optional(), ...approvalFilterSchema.shape }),
    reply: [200, "A page of approvals.", pageSchema(approvalSchema)],
    handle: (list, { query }) => list({ ...query, executionId: query.execution_id }),
  }),

  getApproval: route("GET /v1/approvals/{id}", readApproval, {
    summary: "Read an approval, pending or closed",
    reply: [200, "The approval, and what became of it.", approvalReportSchema],
    handle: (read, { params }) => read(params.id),
  }),

  decideApproval: route("POST /v1/approvals/{id}/decision", decide, {
    summary: "Decide a held call, which takes an approver, or answer a question",
    body: decisionSchema,
    reply: [200, "The approval. It is still `open` where another approver is needed.", decidedApprovalSchema],
    async handle(decideApproval, { params, body, log }) {
      const approval = await decideApproval(params.id, body);
      const { id, execution_id, session_id } = approval;
      log.info({ approval_id: id, execution_id, session_id, action: body.action }, "approval.decided");
      return approval;
    },
  }),
};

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
