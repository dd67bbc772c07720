import { createRoute } from "@hono/zod-openapi";
import { instanceChangeSchema, instanceRequestSchema, instanceSchema } from "../../api/agents.js";
import {
  changeInstance,
  createInstance,
  deleteInstance,
  listInstances,
  readInstance,
} from "../../control/instances.js";
import { type Api, body, idParams, idText, needs, pageQuery, pageSchema, reply } from "./route.js";

export function instanceRoutes(api: Api): void {
  api.openapi(
    createRoute({
      ...needs("admin"),
      method: "post",
      path: "/v1/instances",
      operationId: "createInstance",
      summary: "Bind an agent to variables and secrets",
      request: { body: body(instanceRequestSchema) },
      responses: { 201: reply("The instance.", instanceSchema) },
    }),
    async (c) => c.json(await createInstance(c.var.control, c.var.caller, c.req.valid("json")), 201),
  );

  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/instances",
      operationId: "listInstances",
      summary: "List instances, oldest first",
      request: { query: pageQuery.extend({ agent_id: idText.optional() }) },
      responses: { 200: reply("A page of instances.", pageSchema(instanceSchema)) },
    }),
    async (c) => {
      const { agent_id: agentId, ...page } = c.req.valid("query");
      return c.json(await listInstances(c.var.control, c.var.caller, { ...page, agentId }), 200);
    },
  );

  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/instances/{id}",
      operationId: "getInstance",
      summary: "Read an instance, with the names of its secrets",
      request: { params: idParams },
      responses: { 200: reply("The instance.", instanceSchema) },
    }),
    async (c) => c.json(await readInstance(c.var.control, c.var.caller, c.req.valid("param").id), 200),
  );

  api.openapi(
    createRoute({
      ...needs("admin"),
      method: "patch",
      path: "/v1/instances/{id}",
      operationId: "changeInstance",
      summary: "Set or remove variables and secrets",
      request: { params: idParams, body: body(instanceChangeSchema) },
      responses: { 200: reply("The instance.", instanceSchema) },
    }),
    async (c) =>
      c.json(await changeInstance(c.var.control, c.var.caller, c.req.valid("param").id, c.req.valid("json")), 200),
  );

  api.openapi(
    createRoute({
      ...needs("admin"),
      method: "delete",
      path: "/v1/instances/{id}",
      operationId: "deleteInstance",
      summary: "Delete an instance that no open execution uses, and erase its secrets",
      request: { params: idParams },
      responses: { 204: { description: "It is deleted." } },
    }),
    async (c) => {
      await deleteInstance(c.var.control, c.var.caller, c.req.valid("param").id);
      return c.body(null, 204);
    },
  );
}
