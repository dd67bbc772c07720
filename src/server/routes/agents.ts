import {
  agentRequestSchema,
  agentSchema,
  instanceChangeSchema,
  instanceRequestSchema,
  instanceSchema,
} from "../../api/agents.js";
import { createAgent, deleteAgent, listAgents, readAgent, replaceAgent } from "../../control/agents.js";
import {
  changeInstance,
  createInstance,
  deleteInstance,
  listInstances,
  readInstance,
} from "../../control/instances.js";
import { idText, pageQuery, pageSchema, route } from "../route.js";
export const agentRoutes = {
  createAgent: route("POST /v1/agents", createAgent, {
    summary: "Store an agent, which any submitter of the org can then run",
    body: agentRequestSchema,
    reply: [201, "The agent.", agentSchema],
    handle: (create, { body }) => create(body.definition),
  }),

  listAgents: route("GET /v1/agents", listAgents, {
    summary: "List the stored agents, oldest first",
    query: pageQuery,
    reply: [200, "A page of agents.", pageSchema(agentSchema)],
    handle: (list, { query }) => list(query),
  }),

  getAgent: route("GET /v1/agents/{id}", readAgent, {
    summary: "Read an agent, by id or name. Only admins see its `mcp_servers`",
    reply: [200, "The agent.", agentSchema],
    handle: (read, { params }) => read(params.id),
  }),

  replaceAgent: route("PUT /v1/agents/{id}", replaceAgent, {
    summary: "Replace an agent's definition, for executions submitted from now on",
    body: agentRequestSchema,
    reply: [200, "The agent.", agentSchema],
    handle: (replace, { params, body }) => replace(params.id, body.definition),
  }),

  deleteAgent: route("DELETE /v1/agents/{id}", deleteAgent, {
    summary: "Delete an agent that has no instances",
    reply: [204, "It is deleted."],
    handle: (remove, { params }) => remove(params.id),
  }),

  createInstance: route("POST /v1/instances", createInstance, {
    summary: "Bind an agent to variables and secrets",
    body: instanceRequestSchema,
    reply: [201, "The instance.", instanceSchema],
    handle: (create, { body }) => create(body),
  }),

  listInstances: route("GET /v1/instances", listInstances, {
    summary: "List instances, oldest first",
    query: pageQuery.extend({ agent_id: idText.optional() }),
    reply: [200, "A page of instances.", pageSchema(instanceSchema)],
    handle: (list, { query }) => list(query, query.agent_id),
  }),

  getInstance: route("GET /v1/instances/{id}", readInstance, {
    summary: "Read an instance, with the names of its secrets",
    reply: [200, "The instance.", instanceSchema],
    handle: (read, { params }) => read(params.id),
  }),

  changeInstance: route("PATCH /v1/instances/{id}", changeInstance, {
    summary: "Set or remove variables and secrets",
    body: instanceChangeSchema,
    reply: [200, "The instance.", instanceSchema],
    handle: (change, { params, body }) => change(params.id, body),
  }),

  deleteInstance: route("DELETE /v1/instances/{id}", deleteInstance, {
    summary: "Delete an instance that no open execution uses, and erase its secrets",
    reply: [204, "It is deleted."],
    handle: (remove, { params }) => remove(params.id),
  }),
};
