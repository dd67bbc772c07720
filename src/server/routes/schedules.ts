import { scheduleRequestSchema, scheduleSchema } from "../../api/schedules.js";
import { createSchedule, deleteSchedule, listSchedules, readSchedule, steerSchedule } from "../../control/schedules.js";
import { pageQuery, pageSchema, route } from "../route.js";
export const scheduleRoutes = {
  createSchedule: route("POST /v1/schedules", createSchedule, {
    summary: "Give an agent a task at set times",
    body: scheduleRequestSchema,
    reply: [201, "The schedule.", scheduleSchema],
    async handle(create, { body, c }) {
      const schedule = await create(body);
      c.header("location", `/v1/schedules/${schedule.id}`);
      return schedule;
    },
  }),

  listSchedules: route("GET /v1/schedules", listSchedules, {
    summary: "List schedules",
    query: pageQuery,
    reply: [200, "A page of schedules, oldest first.", pageSchema(scheduleSchema)],
    handle: (list, { query }) => list(query),
  }),

  getSchedule: route("GET /v1/schedules/{id}", readSchedule, {
    summary: "Read a schedule, by its id or its name",
    reply: [200, "The schedule.", scheduleSchema],
    handle: (read, { params }) => read(params.id),
  }),

  deleteSchedule: route("DELETE /v1/schedules/{id}", deleteSchedule, {
    summary: "Delete a schedule. Its runs stay",
    reply: [204, "It is deleted."],
    handle: (remove, { params }) => remove(params.id),
  }),

  pauseSchedule: steeringRoute("pause", "Stop a schedule from starting runs"),
  resumeSchedule: steeringRoute("resume", "Let a paused schedule start runs again"),
  triggerSchedule: steeringRoute("trigger", "Make a run due now, under the schedule's overlap rule"),
};

function steeringRoute(verb: "pause" | "resume" | "trigger", summary: string) {
  return route(`POST /v1/schedules/{id}/${verb}`, steerSchedule, {
    summary,
    reply: [200, "The schedule.", scheduleSchema],
    handle: (steer, { params }) => steer(params.id, verb),
  });
}
