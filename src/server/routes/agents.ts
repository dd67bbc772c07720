import { createRoute } from "@hono/zod-openapi";
import { agentRequestSchema, agentSchema } from "../../api/agents.js";
import { createAgent, deleteAgent, listAgents, readAgent, replaceAgent } from "../../control/agents.js";
import { type Api, body, idParams, needs, pageQuery, pageSchema, reply } from "./route.js";

export function agentRoutes(api: Api): void {
  api.openapi(
    createRoute({
      ...needs("admin"),
      method: "post",
      path: "/v1/agents",
      operationId: "createAgent",
      summary: "Store an agent, which any submitter of the org can then run",
      request: { body: body(agentRequestSchema) },
      responses: { 201: reply("The agent.", agentSchema) },
    }),
    async (c) => c.json(await createAgent(c.var.control, c.var.caller, c.req.valid("json").definition), 201),
  );

  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/agents",
      operationId: "listAgents",
      summary: "List the stored agents, oldest first",
      request: { query: pageQuery },
      responses: { 200: reply("A page of agents.", pageSchema(agentSchema)) },
    }),
    async (c) => c.json(await listAgents(c.var.control, c.var.caller, c.req.valid("query")), 200),
  );

  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/agents/{id}",
      operationId: "getAgent",
      summary: "Read an agent, by id or name. Only admins see its `mcp_servers`",
      request: { params: idParams },
      responses: { 200: reply("The agent.", agentSchema) },
    }),
    async (c) => c.json(await readAgent(c.var.control, c.var.caller, c.req.valid("param").id), 200),
  );

  api.openapi(
    createRoute({
      ...needs("admin"),
      method: "put",
      path: "/v1/agents/{id}",
      operationId: "replaceAgent",
      summary: "Replace an agent's definition, for executions submitted from now on",
      request: { params: idParams, body: body(agentRequestSchema) },
      responses: { 200: reply("The agent.", agentSchema) },
    }),
    async (c) => {
      const { definition } = c.req.valid("json");
      return c.json(await replaceAgent(c.var.control, c.var.caller, c.req.valid("param").id, definition), 200);
    },
  );

  api.openapi(
    createRoute({
      ...needs("admin"),
      method: "delete",
      path: "/v1/agents/{id}",
      operationId: "deleteAgent",
      summary: "Delete an agent that has no instances",
      request: { params: idParams },
      responses: { 204: { description: "It is deleted." } },
    }),
    async (c) => {
      await deleteAgent(c.var.control, c.var.caller, c.req.valid("param").id);
      return c.body(null, 204);
    },
  );
}
