import { createRoute } from "@hono/zod-openapi";
import { scheduleRequestSchema, scheduleSchema } from "../../api/schedules.js";
import { parseAgentDefinition } from "../../control/agent-file.js";
import { createSchedule, deleteSchedule, listSchedules, readSchedule, steerSchedule } from "../../control/schedules.js";
import { type Api, body, idParams, needs, pageQuery, pageSchema, reply } from "./route.js";

const VERBS = [
  { verb: "pause", summary: "Stop a schedule from starting runs" },
  { verb: "resume", summary: "Let a paused schedule start runs again" },
  { verb: "trigger", summary: "Make a run due now, under the schedule's overlap rule" },
] as const;

export function scheduleRoutes(api: Api): void {
  api.openapi(
    createRoute({
      ...needs("submitter"),
      method: "post",
      path: "/v1/schedules",
      operationId: "createSchedule",
      summary: "Give an agent a task at set times",
      request: { body: body(scheduleRequestSchema) },
      responses: { 201: reply("The schedule.", scheduleSchema) },
    }),
    async (c) => {
      const asked = c.req.valid("json");
      if (typeof asked.request.agent === "object") await parseAgentDefinition(asked.request.agent);
      const schedule = await createSchedule(c.var.services.scheduling, c.var.caller, asked);
      return c.json(schedule, 201, { location: `/v1/schedules/${schedule.id}` });
    },
  );

  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/schedules",
      operationId: "listSchedules",
      summary: "List schedules",
      request: { query: pageQuery },
      responses: { 200: reply("A page of schedules, oldest first.", pageSchema(scheduleSchema)) },
    }),
    async (c) => c.json(await listSchedules(c.var.services.scheduling, c.var.caller, c.req.valid("query")), 200),
  );

  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/schedules/{id}",
      operationId: "getSchedule",
      summary: "Read a schedule, by its id or its name",
      request: { params: idParams },
      responses: { 200: reply("The schedule.", scheduleSchema) },
    }),
    async (c) => c.json(await readSchedule(c.var.services.scheduling, c.var.caller, c.req.valid("param").id), 200),
  );

  api.openapi(
    createRoute({
      ...needs("submitter"),
      method: "delete",
      path: "/v1/schedules/{id}",
      operationId: "deleteSchedule",
      summary: "Delete a schedule. Its runs stay",
      request: { params: idParams },
      responses: { 204: { description: "It is deleted." } },
    }),
    async (c) => {
      await deleteSchedule(c.var.services.scheduling, c.var.caller, c.req.valid("param").id);
      return c.body(null, 204);
    },
  );

  for (const { verb, summary } of VERBS) {
    api.openapi(
      createRoute({
        ...needs("submitter"),
        method: "post",
        path: `/v1/schedules/{id}/${verb}`,
        operationId: `${verb}Schedule`,
        summary,
        request: { params: idParams },
        responses: { 200: reply("The schedule.", scheduleSchema) },
      }),
      async (c) =>
        c.json(await steerSchedule(c.var.services.scheduling, c.var.caller, c.req.valid("param").id, verb), 200),
    );
  }
}
