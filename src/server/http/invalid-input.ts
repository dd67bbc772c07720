import type { OpenAPIHono } from "@hono/zod-openapi";
import type { Context } from "hono";
import { routePath } from "hono/route";
import { z } from "zod";
import { checkValue, formatIssue } from "../../config/validation.js";
import { HoldfastError } from "../../domain/errors.js";

interface Rejected {
  target: string;
  data?: unknown;
  error: z.ZodError;
}

/** Checks the rejected part of a request again, for the same plain messages that a file would get. */
export function invalidInput(registry: OpenAPIHono["openAPIRegistry"], c: Context, rejected: Rejected): HoldfastError {
  const schema = schemaOf(registry, c, rejected.target);
  const checked = schema instanceof z.ZodType ? checkValue(schema, rejected.data) : undefined;
  const fault = checked && "path" in checked ? checked : { path: [], message: z.prettifyError(rejected.error) };
  const inAgent = fault.path[0] === "agent" || fault.path[0] === "definition";
  return new HoldfastError(
    inAgent ? "invalid_agent" : "invalid_request",
    `The request is not valid: ${formatIssue(fault)}`,
  );
}

function schemaOf(registry: OpenAPIHono["openAPIRegistry"], c: Context, target: string): unknown {
  const path = routePath(c).replace(/:(\w+)/g, "{$1}");
  const method = c.req.method === "HEAD" ? "get" : c.req.method.toLowerCase();
  const routes = registry.definitions.flatMap((definition) => (definition.type === "route" ? definition.route : []));
  const { body, query, params, headers } =
    routes.find((route) => route.path === path && route.method === method)?.request ?? {};
  const json = body?.content["application/json"];
  return { json: json && "schema" in json ? json.schema : undefined, query, param: params, header: headers }[target];
}
