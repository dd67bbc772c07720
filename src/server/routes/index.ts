import type { Route } from "../route.js";
import { agentRoutes } from "./agents.js";
import { approvalRoutes } from "./approvals.js";
import { auditRoutes } from "./audit.js";
import { eventRoutes } from "./events.js";
import { executionRoutes } from "./executions.js";
import { extensionRoutes } from "./extensions.js";
import { instanceRoutes } from "./instances.js";
import { operationRoutes } from "./operations.js";
import { reviewRoutes } from "./review.js";
import type { Api } from "./route.js";
import { ruleRoutes } from "./rules.js";
import { scheduleRoutes } from "./schedules.js";
import { sessionRoutes } from "./sessions.js";
import { tokenRoutes } from "./tokens.js";
import { toolCallRoutes } from "./tool-calls.js";

export const ROUTE_GROUPS: (Record<string, Route> | ((api: Api) => void))[] = [
  operationRoutes,
  executionRoutes,
  eventRoutes,
  toolCallRoutes,
  approvalRoutes,
  reviewRoutes,
  sessionRoutes,
  scheduleRoutes,
  ruleRoutes,
  agentRoutes,
  instanceRoutes,
  extensionRoutes,
  tokenRoutes,
  auditRoutes,
];
