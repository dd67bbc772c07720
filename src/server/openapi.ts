import { OpenAPIHono, type RouteConfig } from "@hono/zod-openapi";
import { z } from "zod";
import * as admin from "../api/admin.js";
import { eventBodySchema } from "../api/events.js";
import * as wire from "../api/executions.js";
import { scheduleSchema, workerSchema } from "../api/operations.js";
import * as review from "../api/review.js";
import { agentDefinitionSchema } from "../domain/agent-definition.js";
import { ERRORS } from "../domain/errors.js";
import { usageSchema } from "../domain/schemas.js";
import type { ApiEnv } from "./http/context.js";
import { PROBLEM_MEDIA_TYPE } from "./http/problem.js";
import type { Route } from "./route.js";
import { ROUTE_GROUPS } from "./routes/index.js";

/** Generated clients name their types after these. */
const COMPONENTS: Record<string, z.ZodType> = {
  Agent: admin.agentSchema,
  AgentDefinition: agentDefinitionSchema,
  Approval: wire.approvalSchema,
  AuditEntry: admin.auditEntrySchema,
  Decision: wire.decisionSchema,
  ErrorCode: wire.errorCodeSchema,
  EventBody: eventBodySchema,
  Execution: wire.executionSchema,
  ExecutionRequest: wire.executionRequestSchema,
  ExecutionSummary: wire.executionSummarySchema,
  FileChange: review.fileChangeSchema,
  FileDiff: review.fileDiffSchema,
  Instance: admin.instanceSchema,
  Notice: admin.noticeSchema,
  Phase: wire.phaseSchema,
  Problem: admin.problemSchema,
  Schedule: scheduleSchema,
  Token: admin.tokenSchema,
  ToolCall: wire.toolCallSchema,
  Usage: usageSchema,
  Worker: workerSchema,
};

const PROBLEM = {
  description: "An RFC 9457 problem document.",
  content: { [PROBLEM_MEDIA_TYPE]: { schema: admin.problemSchema } },
};

/** Made from the schemas that the routes validate with. */
export function openApiDocument() {
  z.globalRegistry.add(wire.errorCodeSchema, { "x-status-and-meaning": ERRORS });
  // `.openapi(name)` would name a copy, and not the schema that others are built from.
  for (const [refId, schema] of Object.entries(COMPONENTS)) {
    z.globalRegistry.add(schema, { ...schema.meta(), _internal: { refId } });
  }
  const api = new OpenAPIHono<ApiEnv>();
  for (const group of ROUTE_GROUPS) {
    if (typeof group === "function") group(api);
    else for (const [id, route] of Object.entries(group)) api.openAPIRegistry.registerPath(describeRoute(id, route));
  }
  const registry = api.openAPIRegistry;
  for (const definition of registry.definitions)
    if (definition.type === "route") definition.route.responses.default = PROBLEM;
  registry.registerComponent("securitySchemes", "bearer", { type: "http", scheme: "bearer" });
  registry.registerWebhook({
    method: "post",
    path: "notice",
    operationId: "receiveNotice",
    summary: "An execution waits for approval, or has ended. Signed by the Standard Webhooks scheme",
    security: [],
    request: { body: { content: { "application/json": { schema: admin.noticeSchema } } } },
    responses: { "2XX": { description: "Received. Any other answer but 410 is retried." } },
  });
  return api.getOpenAPI31Document({
    openapi: "3.1.0",
    info: {
      title: "Holdfast",
      version: "1",
      description: "Each operation's `x-role` is the least role that may call it.",
    },
  });
}

function describeRoute(operationId: string, route: Route): RouteConfig {
  const { role, summary, params, query, headers, body, noContent } = route;
  const [method = "", path = ""] = route.address.split(" ");
  const [status, description, schema, mediaType = "application/json"] = route.reply;
  return {
    method: method.toLowerCase() as RouteConfig["method"],
    path,
    ...(role && { security: [{ bearer: [] }], "x-role": role }),
    operationId,
    summary,
    ...(!role && { security: [] }),
    request: {
      params,
      query,
      headers,
      body: body && { required: true, content: { "application/json": { schema: body } } },
    },
    responses: {
      [status]: { description, ...(schema && { content: { [mediaType]: { schema } } }) },
      ...(noContent && { 204: { description: noContent } }),
      default: PROBLEM,
    },
  };
}
