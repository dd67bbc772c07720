import { createRoute } from "@hono/zod-openapi";
import { executionSchema } from "../../api/executions.js";
import { forkSchema, pushRequestSchema } from "../../api/review.js";
import { checkEnvironment, checkOwnSession } from "../../control/access.js";
import { findExecution } from "../../control/executions.js";
import { forkSession, pushSession } from "../../control/review/index.js";
import { type Api, body, idParams, needs, reply } from "./route.js";

export function branchRoutes(api: Api): void {
  api.openapi(
    createRoute({
      ...needs("submitter"),
      method: "post",
      path: "/v1/executions/{id}/fork",
      operationId: "forkSession",
      summary: "Start a new session from the end of an execution",
      request: { params: idParams },
      responses: { 201: reply("The new session.", forkSchema) },
    }),
    async (c) => {
      const { control, caller, log } = c.var;
      const { id, sessionId } = await findExecution(control, caller, c.req.valid("param").id);
      await checkOwnSession(control, caller, sessionId);
      const fork = await forkSession(control, caller, id);
      log.info({ execution_id: id, session_id: fork.session_id }, "session.forked");
      return c.json(fork, 201);
    },
  );

  api.openapi(
    createRoute({
      ...needs("submitter"),
      method: "post",
      path: "/v1/executions/{id}/push",
      operationId: "pushSession",
      summary: "Have the agent push a cloned workspace as a branch, through the gate",
      request: { params: idParams, body: body(pushRequestSchema) },
      responses: { 201: reply("The execution that pushes.", executionSchema) },
    }),
    async (c) => {
      const { control, caller, log } = c.var;
      const request = c.req.valid("json");
      const { id, sessionId } = await findExecution(control, caller, c.req.valid("param").id);
      checkEnvironment(caller, request.environment);
      await checkOwnSession(control, caller, sessionId);
      const execution = await pushSession(control, caller, id, request);
      log.info({ execution_id: execution.id, session_id: sessionId }, "execution.submitted");
      return c.json(execution, 201, { location: `/v1/executions/${execution.id}` });
    },
  );
}
