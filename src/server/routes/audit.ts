import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import { auditEntrySchema } from "../../api/access.js";
import { findExecution } from "../../control/executions.js";
import { auditTrail } from "../../control/monitoring.js";
import { type Api, idText, needs } from "./route.js";
import { streamed } from "./streamed.js";

// Typed as any string, since the route types would take this name for a single JSON value.
const JSON_LINES: string = "application/x-ndjson";

export function auditRoutes(api: Api): void {
  api.openapi(
    createRoute({
      ...needs("admin"),
      method: "get",
      path: "/v1/audit",
      operationId: "exportAudit",
      summary: "Export the audit trail, oldest first",
      request: {
        query: z.object({
          since: z
            .union([z.iso.datetime({ offset: true, error: "Use a time like 2030-01-31T09:00:00Z" }), z.iso.date()])
            .optional()
            .describe("Only entries from this time or UTC day on."),
          execution_id: idText.optional(),
        }),
      },
      responses: {
        200: { description: "One entry on each line.", content: { [JSON_LINES]: { schema: auditEntrySchema } } },
      },
    }),
    async (c) => {
      const { control, caller } = c.var;
      const { since, execution_id: typed } = c.req.valid("query");
      const executionId = typed && (await findExecution(control, caller, typed)).id;
      const scope = { orgId: caller.orgId, executionId, since: since && new Date(since).toISOString() };
      return streamed(c, JSON_LINES, async function* (signal) {
        for await (const entry of auditTrail(control, scope)) {
          signal.throwIfAborted();
          yield `${JSON.stringify(entry)}\n`;
        }
      });
    },
  );
}
