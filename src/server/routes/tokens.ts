import { identitySchema, newTokenSchema, tokenRequestSchema, tokenSchema } from "../../api/access.js";
import { createToken, listTokens, readIdentity, revokeToken } from "../../control/tokens.js";
import { pageQuery, pageSchema, route } from "../route.js";
export const tokenRoutes = {
  getIdentity: route("GET /v1/me", readIdentity, {
    summary: "Say whose token this is",
    reply: [200, "The caller.", identitySchema],
    handle: (read) => read(),
  }),

  createToken: route("POST /v1/tokens", createToken, {
    summary: "Make a token",
    body: tokenRequestSchema,
    reply: [201, "The token. Only its hash is stored.", newTokenSchema],
    handle: (create, { body }) => create(body),
  }),

  listTokens: route("GET /v1/tokens", listTokens, {
    summary: "List tokens, revoked ones too, oldest first",
    query: pageQuery.extend({ org_id: tokenRequestSchema.shape.org_id.describe("Operators only.") }),
    reply: [200, "A page of tokens.", pageSchema(tokenSchema)],
    handle: (list, { query }) => list(query, query.org_id),
  }),

  revokeToken: route("DELETE /v1/tokens/{id}", revokeToken, {
    summary: "Revoke a token and end its open streams",
    reply: [204, "It is revoked."],
    async handle(revoke, { params, c }) {
      await revoke(params.id);
      c.var.services.streams.wake();
    },
  }),
};
