// Loaded when the document is first asked for.
import { OpenAPIHono, type RouteConfig } from "@hono/zod-openapi";
import { z } from "zod";
import { auditEntrySchema, tokenSchema } from "../api/access.js";
import { agentSchema, instanceSchema } from "../api/agents.js";
import { approvalSchema, decisionSchema } from "../api/approvals.js";
import { errorCodeSchema, problemSchema } from "../api/common.js";
import { eventBodySchema } from "../api/events.js";
import {
  executionRequestSchema,
  executionSchema,
  executionSummarySchema,
  phaseSchema,
  toolCallSchema,
} from "../api/executions.js";
import { fileChangeSchema, fileDiffSchema } from "../api/review.js";
import { scheduleSchema } from "../api/schedules.js";
import { noticeSchema } from "../api/webhooks.js";
import { workerSchema } from "../api/workers.js";
import { agentDefinitionSchema } from "../domain/agent-definition.js";
import { ERRORS } from "../domain/errors.js";
import { usageSchema } from "../domain/schemas.js";
import { PROBLEM_MEDIA_TYPE } from "./http/responses.js";
import type { Route } from "./route.js";
import { ROUTES } from "./routes/index.js";

/** Generated clients name their types after these. */
const COMPONENTS: Record<string, z.ZodType> = {
  Agent: agentSchema,
  AgentDefinition: agentDefinitionSchema,
  Approval: approvalSchema,
  AuditEntry: auditEntrySchema,
  Decision: decisionSchema,
  ErrorCode: errorCodeSchema,
  EventBody: eventBodySchema,
  Execution: executionSchema,
  ExecutionRequest: executionRequestSchema,
  ExecutionSummary: executionSummarySchema,
  FileChange: fileChangeSchema,
  FileDiff: fileDiffSchema,
  Instance: instanceSchema,
  Notice: noticeSchema,
  Phase: phaseSchema,
  Problem: problemSchema,
  Schedule: scheduleSchema,
  Token: tokenSchema,
  ToolCall: toolCallSchema,
  Usage: usageSchema,
  Worker: workerSchema,
};

const PROBLEM = {
  description: "An RFC 9457 problem document.",
  content: { [PROBLEM_MEDIA_TYPE]: { schema: problemSchema } },
};

/** Made from the schemas that the routes validate with. */
export function buildOpenApiDocument() {
  z.globalRegistry.add(errorCodeSchema, { "x-status-and-meaning": ERRORS });
  // `.openapi(name)` would name a copy, and not the schema that others are built from.
  for (const [refId, schema] of Object.entries(COMPONENTS)) {
    z.globalRegistry.add(schema, { ...schema.meta(), _internal: { refId } });
  }
  const api = new OpenAPIHono();
  const registry = api.openAPIRegistry;
  for (const [operationId, route] of Object.entries(ROUTES)) registry.registerPath(describeRoute(operationId, route));
  registry.registerComponent("securitySchemes", "bearer", { type: "http", scheme: "bearer" });
  registry.registerWebhook({
    method: "post",
    path: "notice",
    operationId: "receiveNotice",
    summary: "An execution waits for approval, or has ended. Signed by the Standard Webhooks scheme",
    security: [],
    request: { body: { content: { "application/json": { schema: noticeSchema } } } },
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
