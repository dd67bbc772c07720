import { createRoute } from "@hono/zod-openapi";
import { approvalSchema, decisionSchema } from "../../api/approvals.js";
import { toApproval } from "../../api/views.js";
import { decide, findApproval, listApprovals } from "../../control/approvals.js";
import { type Api, body, idParams, idText, needs, pageQuery, pageSchema, reply } from "./route.js";

export function approvalRoutes(api: Api): void {
  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/approvals",
      operationId: "listApprovals",
      summary: "List the pending approvals, longest waiting first",
      request: { query: pageQuery.extend({ execution_id: idText.optional() }) },
      responses: { 200: reply("A page of approvals.", pageSchema(approvalSchema)) },
    }),
    async (c) => {
      const { execution_id: executionId, ...page } = c.req.valid("query");
      return c.json(await listApprovals(c.var.control, c.var.caller, { ...page, executionId }), 200);
    },
  );

  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/approvals/{id}",
      operationId: "getApproval",
      summary: "Read an approval, pending or closed",
      request: { params: idParams },
      responses: { 200: reply("The approval.", approvalSchema) },
    }),
    async (c) => c.json(toApproval(await findApproval(c.var.control, c.var.caller, c.req.valid("param").id)), 200),
  );

  api.openapi(
    createRoute({
      ...needs("approver"),
      method: "post",
      path: "/v1/approvals/{id}/decision",
      operationId: "decideApproval",
      summary: "Approve, edit, skip or reject a held call",
      request: { params: idParams, body: body(decisionSchema) },
      responses: { 200: reply("The approval. It is still `open` where another approver is needed.", approvalSchema) },
    }),
    async (c) => {
      const decision = c.req.valid("json");
      const approval = await decide(c.var.control, c.var.caller, c.req.valid("param").id, decision);
      const { id, execution_id, session_id } = approval;
      c.var.log.info({ approval_id: id, execution_id, session_id, action: decision.action }, "approval.decided");
      return c.json(approval, 200);
    },
  );
}
