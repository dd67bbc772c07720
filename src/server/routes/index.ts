import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import { agentRoutes } from "./agents.js";
import { approvalRoutes } from "./approvals.js";
import { auditRoutes } from "./audit.js";
import { branchRoutes } from "./branches.js";
import { eventRoutes } from "./events.js";
import { executionRoutes } from "./executions.js";
import { instanceRoutes } from "./instances.js";
import { reviewRoutes } from "./review.js";
import { type Api, reply } from "./route.js";
import { ruleRoutes } from "./rules.js";
import { tokenRoutes } from "./tokens.js";
import { toolCallRoutes } from "./tool-calls.js";

function healthRoutes(api: Api): void {
  api.openapi(
    createRoute({
      method: "get",
      path: "/healthz",
      operationId: "checkHealth",
      summary: "Say whether the store and Temporal answer",
      security: [],
      responses: { 200: reply("It can take work.", z.object({ status: z.literal("ok") })) },
    }),
    async (c) => {
      await c.var.services.checkHealth();
      return c.json({ status: "ok" as const }, 200);
    },
  );
}

export const ROUTE_GROUPS = [
  healthRoutes,
  executionRoutes,
  eventRoutes,
  toolCallRoutes,
  approvalRoutes,
  reviewRoutes,
  branchRoutes,
  ruleRoutes,
  agentRoutes,
  instanceRoutes,
  tokenRoutes,
  auditRoutes,
];
