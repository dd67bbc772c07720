import { randomBytes } from "node:crypto";
import { OpenAPIHono } from "@hono/zod-openapi";
import type { Context, Handler, MiddlewareHandler } from "hono";
import { except } from "hono/combine";
import { HoldfastError } from "../domain/errors.js";
import type { Logger } from "../domain/logger.js";
import { firstChars } from "../domain/text.js";
import { browserHeaders, knownHostsOnly, sameOriginOnly } from "./http/browser-guards.js";
import type { ApiEnv, Services } from "./http/context.js";
import { invalidInput } from "./http/invalid-input.js";
import { jsonBody } from "./http/json-body.js";
import { refuseAgentProcesses } from "./http/local-peer.js";
import { PANEL_FRAME_PATH, servePanelFrame } from "./http/panel-frame.js";
import { problemResponse, publicFailureOf } from "./http/problem.js";
import { openApiDocument } from "./openapi.js";
import { addRoute } from "./route.js";
import { ROUTE_GROUPS } from "./routes/index.js";
import type { Api } from "./routes/route.js";

interface AppOptions {
  allowedHosts: string[];
  /** The page's files, by address. */
  page: Map<string, Handler>;
  log: Logger;
}

const METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"];
const MONITORING_PATHS = ["/healthz", "/readyz", "/livez", "/metrics"];

export function createApp(services: Services, { allowedHosts, page, log }: AppOptions): Api {
  const api: Api = new OpenAPIHono<ApiEnv>({
    defaultHook(result, c) {
      if (!result.success) throw invalidInput(api.openAPIRegistry, c, result);
    },
  });
  const hostCheck = knownHostsOnly(allowedHosts);
  let document: object | undefined;

  api.use(requestScope(services, log), except(PANEL_FRAME_PATH, browserHeaders));
  // Probes call a service by whatever name their network gives it, and learn nothing. So do scrapers, with a token.
  api.use((c, next) => (MONITORING_PATHS.includes(c.req.path) ? next() : hostCheck(c, next)));
  api.use("/metrics", bearerToken);
  api.use("/v1/*", sameOriginOnly, bearerToken, refuseAgentProcesses(services.control.home), jsonBody);
  for (const group of ROUTE_GROUPS) {
    if (typeof group === "function") group(api);
    else for (const route of Object.values(group)) addRoute(api, route, services.scheduling);
  }
  api.get("/openapi.json", (c) => {
    document ??= openApiDocument();
    return c.json(document);
  });
  api.get(PANEL_FRAME_PATH, servePanelFrame);
  for (const [path, serve] of page) api.get(path, serve);

  api.notFound((c) => unrouted(api, c));
  api.onError((error, c) => {
    const failure = publicFailureOf(error, c.var.requestId);
    if (failure.code === "internal") c.var.log.error({ err: error }, "request.failed");
    return problemResponse(failure);
  });
  return api;
}

function requestScope(services: Services, log: Logger): MiddlewareHandler<ApiEnv> {
  return async (c, next) => {
    const startedAt = performance.now();
    const requestId = randomBytes(8).toString("hex");
    c.set("services", services);
    c.set("control", services.control);
    c.set("requestId", requestId);
    c.set("log", log.child({ request_id: requestId }));
    await next();
    const { method, path } = c.req;
    const { status, headers } = c.res;
    headers.set("x-request-id", requestId);
    if (!headers.has("cache-control")) headers.set("cache-control", "no-store");
    const wrote = method !== "GET" && method !== "HEAD" && status < 400;
    if (wrote) services.onWrite();
    const fields = { method, path: firstChars(path, 200), status, ms: Math.round(performance.now() - startedAt) };
    c.var.log[wrote || status === 401 || status === 403 ? "info" : "debug"](fields, "request.answered");
  };
}

const bearerToken: MiddlewareHandler<ApiEnv> = async (c, next) => {
  const token = /^Bearer +(\S+)$/i.exec(c.req.header("authorization") ?? "")?.[1];
  if (!token)
    throw new HoldfastError("unauthorized", "No token came with the request; send Authorization: Bearer <token>.");
  const caller = await c.var.services.authenticate(token);
  c.set("caller", caller);
  c.set("log", c.var.log.child({ by: caller.name, org_id: caller.orgId }));
  await next();
};

function unrouted(api: Api, c: Context): Response {
  const { method, path } = c.req;
  const allow = METHODS.filter((other) =>
    api.router.match(other, path)[0].some(([[, route]]) => route.method === other),
  );
  const shown = JSON.stringify(firstChars(path, 200));
  if (allow.length === 0) {
    return problemResponse({ code: "not_found", message: `There is no route ${shown}; /openapi.json lists them.` });
  }
  const message = `${shown} does not take ${method}; use ${allow.join(" or ")}.`;
  return problemResponse({ code: "method_not_allowed", message }, { allow: allow.join(", ") });
}
