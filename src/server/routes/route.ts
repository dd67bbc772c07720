// What the groups of routes share.

import type { OpenAPIHono } from "@hono/zod-openapi";
import type { MiddlewareHandler } from "hono";
import { z } from "zod";
import type { Role } from "../../api/access.js";
import { checkRole } from "../../control/control.js";
import { LIMITS } from "../../domain/limits.js";
import type { ApiEnv } from "../http/context.js";
import { withoutNulls } from "../http/json-body.js";

export type Api = OpenAPIHono<ApiEnv>;

/** Enforces a route's role and states it in the OpenAPI document, so the two cannot differ. */
export function needs(role: Role) {
  const middleware: MiddlewareHandler<ApiEnv> = (c, next) => {
    checkRole(c.var.caller, role);
    return next();
  };
  return { middleware, security: [{ bearer: [] }], "x-role": role };
}

export const idText = z
  .string()
  .min(1)
  .max(200)
  .regex(/^[^\0]*$/)
  .describe("An id, or a unique prefix of one.");
export const idParams = z.object({ id: idText });

export const pageQuery = z.object({
  cursor: z.string().max(500).optional().describe("The `next_cursor` of the page before."),
  limit: z.coerce
    .number()
    .int()
    .min(1)
    .max(LIMITS.api.pageItems)
    .optional()
    .describe(`Default ${LIMITS.api.defaultPageItems}.`),
});

export const pageSchema = <Item extends z.ZodType>(item: Item) =>
  z.object({ items: z.array(item), next_cursor: z.string().nullable() });

export const body = <Schema extends z.ZodType>(schema: Schema) => ({
  required: true,
  content: { "application/json": { schema: z.preprocess((value) => withoutNulls(schema, value), schema) } },
});

export const reply = <Schema extends z.ZodType>(description: string, schema: Schema) => ({
  description,
  content: { "application/json": { schema } },
});
