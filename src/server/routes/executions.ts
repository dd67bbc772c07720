import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import {
  executionRequestSchema,
  executionSchema,
  executionSummarySchema,
  phaseSchema,
  steerRequestSchema,
} from "../../api/executions.js";
import { checkOwnSession, checkOwnWork, checkRequest } from "../../control/access.js";
import { parseAgentDefinition } from "../../control/agent-file.js";
import { checkMayLeavePlanMode } from "../../control/agents.js";
import {
  commandExecution,
  findExecution,
  listExecutions,
  readExecution,
  steerExecution,
} from "../../control/executions.js";
import { submit } from "../../control/submit.js";
import { LIMITS } from "../../domain/limits.js";
import { type Api, body, idParams, idText, needs, pageQuery, pageSchema, reply } from "./route.js";

const COMMANDS = [
  { name: "pause", summary: "Pause an execution" },
  { name: "resume", summary: "Resume a paused execution" },
  { name: "cancel", summary: "Cancel an execution and stop its commands" },
] as const;

export function executionRoutes(api: Api): void {
  api.openapi(
    createRoute({
      ...needs("submitter"),
      method: "post",
      path: "/v1/executions",
      operationId: "createExecution",
      summary: "Give an agent a task",
      request: {
        headers: z.object({ "idempotency-key": z.string().min(1).max(LIMITS.api.idempotencyKeyChars).optional() }),
        body: body(executionRequestSchema),
      },
      responses: { 201: reply("The execution, or the earlier one with this key.", executionSchema) },
    }),
    async (c) => {
      const { control, caller, log } = c.var;
      const request = c.req.valid("json");
      checkRequest(caller, request);
      if (typeof request.agent === "object") await parseAgentDefinition(request.agent);
      if (request.session_id !== undefined) await checkOwnSession(control, caller, request.session_id);
      await checkMayLeavePlanMode(control.store, caller, request);
      const idempotencyKey = c.req.valid("header")["idempotency-key"];
      const execution = await submit(control, caller, request, { idempotencyKey });
      log.info({ execution_id: execution.id, session_id: execution.session_id }, "execution.submitted");
      return c.json(execution, 201, { location: `/v1/executions/${execution.id}` });
    },
  );

  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/executions",
      operationId: "listExecutions",
      summary: "List executions, newest first",
      request: { query: pageQuery.extend({ session_id: idText.optional(), phase: phaseSchema.optional() }) },
      responses: { 200: reply("A page of summaries.", pageSchema(executionSummarySchema)) },
    }),
    async (c) => {
      const { session_id: sessionId, ...query } = c.req.valid("query");
      return c.json(await listExecutions(c.var.control, c.var.caller, { ...query, sessionId }), 200);
    },
  );

  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/executions/{id}",
      operationId: "getExecution",
      summary: "Read an execution",
      request: { params: idParams },
      responses: { 200: reply("The execution.", executionSchema) },
    }),
    async (c) => c.json(await readExecution(c.var.control, c.var.caller, c.req.valid("param").id), 200),
  );

  api.openapi(
    createRoute({
      ...needs("submitter"),
      method: "post",
      path: "/v1/executions/{id}/messages",
      operationId: "steerExecution",
      summary: "Send a message that the model reads at its next step. It approves nothing",
      request: { params: idParams, body: body(steerRequestSchema) },
      responses: { 202: reply("The message is stored.", executionSchema) },
    }),
    async (c) => {
      const { control, caller, log } = c.var;
      const { id, sessionId, submitter } = await findExecution(control, caller, c.req.valid("param").id);
      checkOwnWork(caller, [submitter], "admin");
      await steerExecution(control, caller, id, c.req.valid("json").message);
      log.info({ execution_id: id, session_id: sessionId }, "execution.steered");
      return c.json(await readExecution(control, caller, id), 202);
    },
  );

  for (const { name, summary } of COMMANDS) {
    api.openapi(
      createRoute({
        ...needs("submitter"),
        method: "post",
        path: `/v1/executions/{id}/${name}`,
        operationId: `${name}Execution`,
        summary,
        request: { params: idParams },
        responses: { 202: reply("The request is stored; the phase follows.", executionSchema) },
      }),
      async (c) => {
        const { control, caller, log } = c.var;
        const { id, sessionId, submitter } = await findExecution(control, caller, c.req.valid("param").id);
        checkOwnWork(caller, [submitter], "approver");
        await commandExecution(control, caller, id, name);
        log.info({ execution_id: id, session_id: sessionId }, `execution.${name}_requested`);
        return c.json(await readExecution(control, caller, id), 202);
      },
    );
  }
}
