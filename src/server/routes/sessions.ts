import { z } from "zod";
import { executionSchema } from "../../api/executions.js";
import { forkSchema, pushRequestSchema } from "../../api/review.js";
import { sessionSchema } from "../../api/sessions.js";
import { deleteSession } from "../../control/deletion/delete-session.js";
import { forkSession } from "../../control/fork.js";
import { pushSession } from "../../control/push.js";
import { readSession } from "../../control/sessions.js";
import { idempotencyHeader, route } from "../route.js";

export const sessionRoutes = {
  getSession: route("GET /v1/sessions/{id}", readSession, {
    summary: "Read a session's settings, and where a fork came from",
    reply: [200, "The session.", sessionSchema],
    handle: (read, { params }) => read(params.id),
  }),
  forkSession: route("POST /v1/executions/{id}/fork", forkSession, {
    summary: "Start a new session from the end of an execution",
    headers: idempotencyHeader,
    query: z.object({
      worktree: z
        .enum(["true", "false"])
        .optional()
        .describe("For a session that works in your directory: a new worktree of it, and no copy of the files."),
    }),
    reply: [201, "The new session.", forkSchema],
    async handle(call, { params, query, headers, log }) {
      const fork = await call(params.id, {
        worktree: query.worktree === "true",
        idempotencyKey: headers["idempotency-key"],
      });
      log.info({ execution_id: fork.forked_from, session_id: fork.session_id }, "session.forked");
      return fork;
    },
  }),
  pushSession: route("POST /v1/executions/{id}/push", pushSession, {
    summary: "Have the agent push a cloned workspace as a branch, through the gate",
    body: pushRequestSchema,
    reply: [201, "The execution that pushes.", executionSchema],
    async handle(push, { params, body, log, c }) {
      const execution = await push(params.id, body);
      log.info({ execution_id: execution.id, session_id: execution.session_id }, "execution.submitted");
      c.header("location", `/v1/executions/${execution.id}`);
      return execution;
    },
  }),
  deleteSession: route("DELETE /v1/sessions/{id}", deleteSession, {
    summary: "Delete a session that has no open execution, with all that Holdfast keeps of it",
    query: z.object({
      force: z
        .enum(["true", "false"])
        .optional()
        .describe("Also if its worktree holds work that has not been applied."),
    }),
    reply: [204, "Its records are gone. Each host removes its own files."],
    async handle(remove, { params, query, log, c }) {
      log.info({ session_id: await remove(params.id, query.force === "true") }, "session.deleted");
      await c.var.services.clearDeleted();
    },
  }),
};
