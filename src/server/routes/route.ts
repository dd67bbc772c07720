// What the groups of routes share.

import type { HttpBindings } from "@hono/node-server";
import type { OpenAPIHono } from "@hono/zod-openapi";
import type { MiddlewareHandler } from "hono";
import { z } from "zod";
import type { Role } from "../../api/admin.js";
import { type Caller, checkRole } from "../../control/access.js";
import type { Control } from "../../control/control.js";
import type { Scheduling } from "../../control/schedules/read.js";
import { LIMITS } from "../../domain/limits.js";
import type { Logger } from "../../domain/logger.js";
import type { EventWatch } from "../background/event-watch.js";
import type { OpenStreams } from "../background/open-streams.js";
import { withoutNulls } from "../http/without-nulls.js";

export interface Services {
  control: Control;
  scheduling: Scheduling;
  events: EventWatch;
  streams: OpenStreams;
  authenticate(token: string): Promise<Caller>;
  /** Rejects, with the reason, when work would not get done. */
  checkHealth(): Promise<void>;
  clearDeleted(): Promise<void>;
  /** Called after each request that may have written to the store. */
  onWrite(): void;
}

export interface ApiEnv {
  Bindings: HttpBindings;
  Variables: { services: Services; control: Control; caller: Caller; requestId: string; log: Logger };
}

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
