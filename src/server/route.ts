// How a route is declared and served. One declaration gives the validation, the reply and the OpenAPI entry.
import type { Context } from "hono";
import { z } from "zod";
import type { Role } from "../api/access.js";
import { checkValue, formatIssue } from "../config/validation.js";
import { checkRole, type Operation } from "../control/control.js";
import type { Scheduling } from "../control/schedules.js";
import { HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import type { Logger } from "../domain/logger.js";
import type { ApiEnv } from "./http/context.js";
import { takeJsonBody } from "./http/json-body.js";
import { wholeResponse } from "./http/responses.js";

export const idText = z
  .string()
  .min(1)
  .max(200)
  .regex(/^[^\0]*$/)
  .describe("An id, or a unique prefix of one.");
export const idParams = z.object({ id: idText });
export const idempotencyHeader = z.object({
  "idempotency-key": z.string().min(1).max(LIMITS.api.idempotencyKeyChars).optional(),
});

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

interface Description<Params = unknown, Query = unknown, Headers = unknown, Body = unknown, Reply = unknown> {
  summary: string;
  /** Default: `idParams`, where the path has `{id}`. */
  params?: z.ZodObject & z.ZodType<Params>;
  query?: z.ZodObject & z.ZodType<Query>;
  headers?: z.ZodObject & z.ZodType<Headers>;
  body?: z.ZodType<Body>;
  reply: [status: 200 | 201 | 202 | 204, description: string, schema?: z.ZodType<Reply>, mediaType?: string];
  /** Describes the 204 of a route that otherwise has content. */
  noContent?: string;
}

export const METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"] as const;

type Address = `${(typeof METHODS)[number]} /${string}`;

export interface Route extends Description {
  address: Address;
  /** Absent where no token is needed. */
  role?: Role;
  serve(c: Context<ApiEnv>, control: Scheduling): Promise<Response>;
}

/** `handle` gets the valid parts of the request. It returns what `reply` describes, or a `Response` of its own. */
interface Declaration<Subject, Params, Query, Headers, Body, Reply>
  extends Description<Params, Query, Headers, Body, Reply> {
  handle(
    subject: Subject,
    request: { params: Params; query: Query; headers: Headers; body: Body; log: Logger; c: Context<ApiEnv> },
  ): Promise<NoInfer<Reply> | Response>;
}

/** Declares a route to one operation, whose role it takes. `handle` gets that operation with the caller filled in. */
export function route<Args extends unknown[], Result, Query, Headers, Body, Params = { id: string }, Reply = void>(
  address: Address,
  operation: Operation<Scheduling, Args, Result>,
  declaration: Declaration<(...args: Args) => Promise<Result>, Params, Query, Headers, Body, Reply>,
): Route {
  const { serve, ...description } = openRoute<Query, Headers, Body, Params, Reply>(address, {
    ...declaration,
    handle: (control, request) =>
      declaration.handle((...args) => operation(control, request.c.var.caller, ...args), request),
  });
  return {
    ...description,
    role: operation.role,
    async serve(c, control) {
      // The operation checks this too. Here it makes a wrong role the first error, before any in the request.
      checkRole(c.var.caller, operation.role);
      return serve(c, control);
    },
  };
}

/** Declares a route that takes no token, and so has no caller. */
export function openRoute<Query, Headers, Body, Params = { id: string }, Reply = void>(
  address: Address,
  declaration: Declaration<Scheduling, Params, Query, Headers, Body, Reply>,
): Route {
  const { params = address.includes("{id}") ? idParams : undefined, query, headers, body, reply } = declaration;
  return {
    ...declaration,
    address,
    params,
    async serve(c, control) {
      const queries = Object.entries(c.req.queries()).map(([name, all]) => [name, all.length === 1 ? all[0] : all]);
      const result = await declaration.handle(control, {
        query: parsePart(query, Object.fromEntries(queries)),
        params: parsePart(params, c.req.param()),
        headers: parsePart(headers, c.req.header()),
        body: parsePart(body, body && takeJsonBody(c, body)),
        log: c.var.log,
        c,
      });
      if (result instanceof Response) return result;
      if (reply[0] === 204) return c.body(null, 204);
      return wholeResponse(c, Buffer.from(JSON.stringify(result)), "application/json", reply[0]);
    },
  };
}

/** A part that the route does not declare is never looked at. */
function parsePart<Value>(schema: z.ZodType | undefined, value: unknown): Value {
  const checked = schema ? checkValue(schema, value) : { value: undefined };
  if ("value" in checked) return checked.value as Value;
  const code = checked.path[0] === "agent" || checked.path[0] === "definition" ? "invalid_agent" : "invalid_request";
  throw new HoldfastError(code, `The request is not valid: ${formatIssue(checked)}`);
}
