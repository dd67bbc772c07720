import { z } from "zod";
import { auditEntrySchema } from "../../api/access.js";
import { timeOrDay } from "../../api/common.js";
import { healthSchema, workerSchema } from "../../api/workers.js";
import { exportAudit, listFleet, readMetrics } from "../../control/monitoring.js";
import { type Failure, HoldfastError } from "../../domain/errors.js";
import { METRICS_MEDIA_TYPE } from "../../telemetry/metrics.js";
import type { HealthChecks } from "../health.js";
import { formatJsonLines } from "../http/json-lines.js";
import { problemResponse, streamResponse } from "../http/responses.js";
import { idText, pageSchema, type Route, route } from "../route.js";
export const monitoringRoutes = {
  checkHealth: probe("/healthz", "Say whether work can get done, or why not", (health) => health.check()),
  checkReadiness: probe("/readyz", "The same, whatever the state of the workers", (health) =>
    health.checkReady().then(() => []),
  ),
  checkLiveness: probe("/livez", "Say that the process answers, whatever else does not", async () => []),

  getMetrics: route("GET /metrics", readMetrics, {
    summary: "Prometheus metrics of all orgs and workers, for a token of the local org",
    reply: [200, "The metrics.", z.string(), "text/plain"],
    handle: async (read, { c }) => c.text(await read(), 200, { "content-type": METRICS_MEDIA_TYPE }),
  }),

  listWorkers: route("GET /v1/workers", listFleet, {
    summary: "List the workers that have not stopped, with their manifests, for a token of the local org",
    reply: [200, "All of them, oldest first.", pageSchema(workerSchema)],
    handle: (list) => list(),
  }),
};

export const auditRoutes = {
  exportAudit: route("GET /v1/audit", exportAudit, {
    summary: "Export the audit trail, oldest first",
    query: z.object({
      since: timeOrDay.optional().describe("Only entries from this time or UTC day on."),
      execution_id: idText.optional(),
    }),
    reply: [200, "One entry on each line.", auditEntrySchema, "application/x-ndjson"],
    async handle(open, { query, c }) {
      const batches = await open(query.since, query.execution_id);
      return streamResponse(c, "application/x-ndjson", async function* (signal) {
        for await (const { bytes, load } of batches) {
          const release = await c.var.services.replies.wait(c.env.outgoing, bytes, signal);
          signal.throwIfAborted();
          yield* formatJsonLines(await load());
          release?.();
        }
      });
    },
  }),
};

/** A probe comes with no token, so it has no caller and calls no operation. */
function probe(path: `/${string}`, summary: string, check: (health: HealthChecks) => Promise<Failure[]>): Route {
  return {
    address: `GET ${path}`,
    summary,
    reply: [200, "It is so. Otherwise 503, with the cause.", healthSchema],
    async serve(c) {
      try {
        const warnings = await check(c.var.services.health);
        return c.json({ status: "ok", ...(warnings.length > 0 && { warnings }) });
      } catch (error) {
        if (!(error instanceof HoldfastError)) throw error;
        return problemResponse(error, { status: 503 });
      }
    },
  };
}
