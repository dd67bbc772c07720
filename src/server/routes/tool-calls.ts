import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import { outputPageSchema, toolCallSchema } from "../../api/executions.js";
import { LONGEST_CHARACTER_BYTES, listToolCalls, readOutput } from "../../control/executions.js";
import { LIMITS } from "../../domain/limits.js";
import { type Api, idParams, idText, needs, pageQuery, pageSchema, reply } from "./route.js";

export function toolCallRoutes(api: Api): void {
  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/executions/{id}/tool_calls",
      operationId: "listToolCalls",
      summary: "List an execution's calls, oldest first",
      request: { params: idParams, query: pageQuery },
      responses: { 200: reply("A page of calls.", pageSchema(toolCallSchema)) },
    }),
    async (c) => {
      const request = { ...c.req.valid("query"), executionId: c.req.valid("param").id };
      return c.json(await listToolCalls(c.var.control, c.var.caller, request), 200);
    },
  );

  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/executions/{id}/tool_calls/{call_id}/output",
      operationId: "readOutput",
      summary: "Read a call's stored output",
      request: {
        params: idParams.extend({ call_id: idText }),
        query: z.object({
          offset: z.coerce.number().int().min(0).default(0).describe("In bytes."),
          limit: z.coerce
            .number()
            .int()
            .min(LONGEST_CHARACTER_BYTES)
            .max(LIMITS.api.outputPageBytes)
            .default(LIMITS.api.defaultOutputPageBytes)
            .describe("In bytes."),
        }),
      },
      responses: { 200: reply("A page of text. No character is split between pages.", outputPageSchema) },
    }),
    async (c) => {
      const { id: executionId, call_id: callId } = c.req.valid("param");
      return c.json(
        await readOutput(c.var.control, c.var.caller, { ...c.req.valid("query"), executionId, callId }),
        200,
      );
    },
  );
}
