// Probes, and what the operator's tools read about the whole fleet.
import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import { workerSchema } from "../../api/workers.js";
import { checkLocalOrg } from "../../control/access.js";
import { readWorkers } from "../../control/monitoring.js";
import { formatMetrics, METRICS_MEDIA_TYPE } from "../../telemetry/metrics.js";
import { type Api, needs, pageSchema, reply } from "./route.js";

const PROBES = [
  { path: "/healthz", operationId: "checkHealth", summary: "Say whether the store and Temporal answer" },
  { path: "/readyz", operationId: "checkReadiness", summary: "The same as /healthz" },
  { path: "/livez", operationId: "checkLiveness", summary: "Say that the process answers, whatever else does not" },
];

export const PROBE_PATHS = PROBES.map(({ path }) => path);
export const METRICS_PATH = "/metrics";

export function operationRoutes(api: Api): void {
  for (const probe of PROBES) {
    api.openapi(
      createRoute({
        ...probe,
        method: "get",
        security: [],
        responses: { 200: reply("It is so.", z.object({ status: z.literal("ok") })) },
      }),
      async (c) => {
        if (probe.path !== "/livez") await c.var.services.checkHealth();
        return c.json({ status: "ok" as const }, 200);
      },
    );
  }

  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: METRICS_PATH,
      operationId: "getMetrics",
      summary: "Prometheus metrics of all orgs and workers, for a token of the local org",
      responses: { 200: { description: "The metrics.", content: { "text/plain": { schema: z.string() } } } },
    }),
    async (c) => {
      checkLocalOrg(c.var.caller);
      const states = (await readWorkers(c.var.control)).map(({ state }) => state);
      return c.text(await formatMetrics(c.var.control.store, states), 200, { "content-type": METRICS_MEDIA_TYPE });
    },
  );

  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/workers",
      operationId: "listWorkers",
      summary: "List the workers that have not stopped, with their manifests, for a token of the local org",
      responses: { 200: reply("All of them, oldest first.", pageSchema(workerSchema)) },
    }),
    async (c) => {
      checkLocalOrg(c.var.caller);
      return c.json({ items: await readWorkers(c.var.control), next_cursor: null }, 200);
    },
  );
}
