import { randomBytes } from "node:crypto";
import { type Context, type Handler, Hono, type MiddlewareHandler } from "hono";
import { except } from "hono/combine";
import { etag } from "hono/etag";
import type { Scheduling } from "../control/schedules.js";
import { toFailure } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import type { Logger } from "../domain/logger.js";
import { firstChars } from "../domain/text.js";
import { createAdmission } from "./http/admission.js";
import { RateLimitedError } from "./http/allowances.js";
import { browserHeaders, knownHostsOnly, sameOriginOnly } from "./http/browser-guards.js";
import type { ApiEnv, Services } from "./http/context.js";
import { jsonBody } from "./http/json-body.js";
import { refuseAgentProcesses } from "./http/local-peer.js";
import { PANEL_FRAME_PATH, servePanelFrame } from "./http/page.js";
import { dropWhenUnread } from "./http/reply-room.js";
import { problemResponse } from "./http/responses.js";
import { METHODS } from "./route.js";
import { ROUTES } from "./routes/index.js";

interface AppOptions {
  control: Scheduling;
  services: Services;
  ownerTokens: string[];
  allowedHosts: string[];
  /** The page's files, by address. */
  page: Map<string, Handler>;
  /** Routes for other services, which prove themselves without a token. */
  hooks?: Hono<ApiEnv>;
  log: Logger;
  /** Called after each request that may have written to the store. */
  onWrite(): void;
}

// Probes call a service by whatever name their network gives it, and learn nothing. So do scrapers, with a token.
const ANY_HOST_PATHS = ["/healthz", "/readyz", "/livez", "/metrics"];

export function createApp(options: AppOptions): Hono<ApiEnv> {
  const { control, allowedHosts, page } = options;
  const app = new Hono<ApiEnv>();
  const { withToken, withoutToken } = createAdmission(control, options.ownerTokens);
  let document: Promise<object> | undefined;

  app.use(requestScope(options), except(PANEL_FRAME_PATH, browserHeaders));
  app.use(except((c) => ANY_HOST_PATHS.includes(c.req.path), knownHostsOnly(allowedHosts)));
  // A probe is never limited: a flood must not get a sound process restarted.
  app.use(except(({ req: { path } }) => ANY_HOST_PATHS.includes(path) || path.startsWith("/v1/"), withoutToken));
  app.use("/metrics", withToken);
  app.use("/v1/*", sameOriginOnly, withToken, refuseAgentProcesses(control.home), jsonBody());
  app.use("/auth/*", sameOriginOnly, jsonBody(LIMITS.api.smallBytes));
  app.use("/auth/sign-out", withToken);
  for (const { address, serve } of Object.values(ROUTES)) {
    const [method = "", path = ""] = address.split(" ");
    app.on(method, path.replace(/{(\w+)}/g, ":$1"), (c) => serve(c, control));
  }
  if (options.hooks) app.route("/", options.hooks);
  app.get("/openapi.json", async (c) => {
    document ??= import("./openapi.js").then(({ buildOpenApiDocument }) => buildOpenApiDocument());
    return c.json(await document);
  });
  app.get(PANEL_FRAME_PATH, servePanelFrame);
  for (const [path, serve] of page) app.get(path, etag(), serve);

  app.notFound((c) => refuseUnrouted(app, c));
  app.onError((error, { var: { log, requestId } }) => {
    const failure = toFailure(error);
    if (error instanceof RateLimitedError) {
      return problemResponse(failure, { headers: { "retry-after": String(Math.ceil(error.retryAfterMs / 1000)) } });
    }
    if (failure.code !== "internal") return problemResponse(failure);
    // The text of an unforeseen error stays in the log.
    log.error({ err: error }, "request.failed");
    const message = `The control plane failed; its log has the cause under request ${requestId}.`;
    return problemResponse({ code: "internal", message });
  });
  return app;
}

function requestScope({ services, log, onWrite }: AppOptions): MiddlewareHandler<ApiEnv> {
  return async (c, next) => {
    const startedAt = performance.now();
    const requestId = randomBytes(8).toString("hex");
    c.set("services", services);
    c.set("requestId", requestId);
    c.set("log", log.child({ request_id: requestId }));
    dropWhenUnread(c.env.outgoing, () => c.var.log.info({ path: firstChars(c.req.path, 200) }, "reader.dropped"));
    await next();
    const { method, path } = c.req;
    const { status, headers } = c.res;
    headers.set("x-request-id", requestId);
    if (!headers.has("cache-control")) headers.set("cache-control", "no-store");
    const wrote = method !== "GET" && method !== "HEAD" && status < 400;
    if (wrote) onWrite();
    const fields = { method, path: firstChars(path, 200), status, ms: Math.round(performance.now() - startedAt) };
    c.var.log[wrote || status === 401 || status === 403 ? "info" : "debug"](fields, "request.answered");
  };
}

function refuseUnrouted(app: Hono<ApiEnv>, c: Context): Response {
  const { method, path } = c.req;
  const allow = METHODS.filter((other) =>
    app.router.match(other, path)[0].some(([[, route]]) => route.method === other),
  );
  const shown = JSON.stringify(firstChars(path, 200));
  if (allow.length === 0) {
    return problemResponse({ code: "not_found", message: `There is no route ${shown}; /openapi.json lists them.` });
  }
  const message = `${shown} does not take ${method}; use ${allow.join(" or ")}.`;
  return problemResponse({ code: "method_not_allowed", message }, { headers: { allow: allow.join(", ") } });
}
