import { createRoute } from "@hono/zod-openapi";
import { ruleSchema } from "../../api/admin.js";
import { listRules, revokeRule } from "../../control/rules.js";
import { type Api, idParams, needs, pageQuery, pageSchema, reply } from "./route.js";

export function ruleRoutes(api: Api): void {
  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/rules",
      operationId: "listRules",
      summary: "List the rules that `always_allow` has stored",
      request: { query: pageQuery },
      responses: { 200: reply("A page of rules, oldest first.", pageSchema(ruleSchema)) },
    }),
    async (c) => c.json(await listRules(c.var.control, c.var.caller, c.req.valid("query")), 200),
  );

  api.openapi(
    createRoute({
      ...needs("approver"),
      method: "delete",
      path: "/v1/rules/{id}",
      operationId: "deleteRule",
      summary: "Revoke a remembered rule",
      request: { params: idParams },
      responses: { 204: { description: "It is revoked." } },
    }),
    async (c) => {
      await revokeRule(c.var.control, c.var.caller, c.req.valid("param").id);
      return c.body(null, 204);
    },
  );
}
