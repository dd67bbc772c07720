import { createRoute } from "@hono/zod-openapi";
import { identitySchema, newTokenSchema, tokenRequestSchema, tokenSchema } from "../../api/access.js";
import { isOperator } from "../../control/access.js";
import { createToken, listTokens, revokeToken } from "../../control/tokens.js";
import { type Api, body, idParams, needs, pageQuery, pageSchema, reply } from "./route.js";

export function tokenRoutes(api: Api): void {
  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/me",
      operationId: "getIdentity",
      summary: "Say whose token this is",
      responses: { 200: reply("The caller.", identitySchema) },
    }),
    (c) => {
      const { caller } = c.var;
      return c.json({ name: caller.name, role: caller.role, org_id: caller.orgId, operator: isOperator(caller) }, 200);
    },
  );

  api.openapi(
    createRoute({
      ...needs("admin"),
      method: "post",
      path: "/v1/tokens",
      operationId: "createToken",
      summary: "Make a token",
      request: { body: body(tokenRequestSchema) },
      responses: { 201: reply("The token. Only its hash is stored.", newTokenSchema) },
    }),
    async (c) => c.json(await createToken(c.var.control, c.var.caller, c.req.valid("json")), 201),
  );

  api.openapi(
    createRoute({
      ...needs("admin"),
      method: "get",
      path: "/v1/tokens",
      operationId: "listTokens",
      summary: "List tokens, revoked ones too, oldest first",
      request: { query: pageQuery.extend({ org_id: tokenRequestSchema.shape.org_id.describe("Operators only.") }) },
      responses: { 200: reply("A page of tokens.", pageSchema(tokenSchema)) },
    }),
    async (c) => {
      const { org_id: orgId, ...page } = c.req.valid("query");
      return c.json(await listTokens(c.var.control, c.var.caller, { ...page, orgId }), 200);
    },
  );

  api.openapi(
    createRoute({
      ...needs("admin"),
      method: "delete",
      path: "/v1/tokens/{id}",
      operationId: "revokeToken",
      summary: "Revoke a token and end its open streams",
      request: { params: idParams },
      responses: { 204: { description: "It is revoked." } },
    }),
    async (c) => {
      await revokeToken(c.var.control, c.var.caller, c.req.valid("param").id);
      c.var.services.streams.wake();
      return c.body(null, 204);
    },
  );
}
