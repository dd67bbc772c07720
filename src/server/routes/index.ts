import type { Route } from "../route.js";
import { agentRoutes } from "./agents.js";
import { approvalRoutes, ruleRoutes } from "./approvals.js";
import { executionRoutes } from "./executions.js";
import { extensionRoutes } from "./extensions.js";
import { auditRoutes, monitoringRoutes } from "./monitoring.js";
import { reviewRoutes } from "./review.js";
import { scheduleRoutes } from "./schedules.js";
import { sessionRoutes } from "./sessions.js";
import { signInRoutes } from "./sign-in.js";
import { tokenRoutes } from "./tokens.js";

/** By operation id, in the order of the OpenAPI document. */
export const ROUTES: Record<string, Route> = {
  ...monitoringRoutes,
  ...executionRoutes,
  ...approvalRoutes,
  ...reviewRoutes,
  ...sessionRoutes,
  ...scheduleRoutes,
  ...ruleRoutes,
  ...agentRoutes,
  ...extensionRoutes,
  ...tokenRoutes,
  ...signInRoutes,
  ...auditRoutes,
};
