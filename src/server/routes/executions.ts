import { z } from "zod";
import { eventBodySchema } from "../../api/events.js";
import {
  type Execution,
  executionRequestSchema,
  executionSchema,
  executionSummarySchema,
  interruptRequestSchema,
  outputPageSchema,
  planDecisionSchema,
  steerRequestSchema,
  toolCallSchema,
} from "../../api/executions.js";
import { executionFilterSchema } from "../../api/filters.js";
import {
  type Command,
  commandExecution,
  LONGEST_CHARACTER_BYTES,
  listExecutions,
  listToolCalls,
  openEvents,
  readExecution,
  readOutput,
  steerExecution,
} from "../../control/executions.js";
import { interruptExecution } from "../../control/interrupt.js";
import { decidePlan } from "../../control/plans.js";
import { createExecution } from "../../control/submit.js";
import { HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import type { Logger } from "../../domain/logger.js";
import { streamResponse } from "../http/responses.js";
import { idempotencyHeader, idParams, idText, pageQuery, pageSchema, route } from "../route.js";

const KEEP_ALIVE_MS = 15_000;
const EVENT_END = Buffer.from("\n\n");

const byteCount = z.coerce.number().int();

export const executionRoutes = {
  createExecution: route("POST /v1/executions", createExecution, {
    summary: "Give an agent a task",
    headers: idempotencyHeader,
    body: executionRequestSchema,
    reply: [201, "The execution, or the earlier one with this key.", executionSchema],
    async handle(create, { headers, body, log, c }) {
      const execution = await create(body, headers["idempotency-key"]);
      c.header("location", `/v1/executions/${execution.id}`);
      return logged(log, "execution.submitted", execution);
    },
  }),

  listExecutions: route("GET /v1/executions", listExecutions, {
    summary: "List executions, newest first",
    query: pageQuery.extend({ session_id: idText.optional(), ...executionFilterSchema.shape }),
    reply: [200, "A page of summaries.", pageSchema(executionSummarySchema)],
    handle: (list, { query }) => list({ ...query, sessionId: query.session_id }),
  }),

  getExecution: route("GET /v1/executions/{id}", readExecution, {
    summary: "Read an execution",
    reply: [200, "The execution.", executionSchema],
    handle: (read, { params }) => read(params.id),
  }),

  steerExecution: route("POST /v1/executions/{id}/messages", steerExecution, {
    summary: "Send a message that the model reads at its next step. It approves nothing",
    headers: idempotencyHeader,
    body: steerRequestSchema,
    reply: [202, "The message is stored.", executionSchema],
    handle: async (steer, { params, headers, body, log }) =>
      logged(log, "execution.steered", await steer(params.id, body.message, headers["idempotency-key"])),
  }),

  interruptExecution: route("POST /v1/executions/{id}/interrupt", interruptExecution, {
    summary: "Stop the running command or cut a wait short, and let the execution go on",
    body: interruptRequestSchema,
    reply: [202, "The request is stored; the call's end follows.", executionSchema],
    handle: async (interrupt, { params, body, log }) =>
      logged(log, "execution.interrupted", await interrupt(params.id, body.call_id)),
  }),

  decidePlan: route("POST /v1/executions/{id}/plan/decision", decidePlan, {
    summary: "Approve a plan, as it is or edited, or send it back",
    body: planDecisionSchema,
    reply: [200, "The session's next execution. The same decision again gives the same one.", executionSchema],
    handle: async (decide, { params, body, log }) => logged(log, "plan.decided", await decide(params.id, body)),
  }),

  pauseExecution: commandRoute("pause", "Pause an execution"),
  resumeExecution: commandRoute("resume", "Resume a paused execution"),
  cancelExecution: commandRoute("cancel", "Cancel an execution and stop its commands"),

  followEvents: route("GET /v1/executions/{id}/events", openEvents, {
    summary: "Follow an execution's events to its end",
    headers: z.object({
      "last-event-id": z
        .string()
        .regex(/^\d{0,9}$/, "Use the id of the last event that you read")
        .optional(),
    }),
    reply: [
      200,
      "Server-sent events. Each has its `id`, its type as `event`, and this JSON as `data`.",
      eventBodySchema.and(z.object({ id: z.int(), execution_id: z.string(), at: z.iso.datetime() })),
      "text/event-stream",
    ],
    noContent: "The execution has ended and no event is left to read.",
    async handle(open, { params, headers, c }) {
      let afterId = Number(headers["last-event-id"] ?? 0);
      const { execution, planBatch, readStored } = await open(params.id);
      const { id, endedAt, lastEventId } = execution;
      if (endedAt !== null && afterId >= lastEventId) return c.body(null, 204);
      if (afterId > lastEventId) {
        throw new HoldfastError("invalid_request", `The last event of ${id} is ${lastEventId}; correct Last-Event-ID.`);
      }
      const { events, replies } = c.var.services;
      let hasEnded = false;
      async function* sendBatch(count: number): AsyncGenerator<Buffer | string> {
        if (count === 0) return yield ": keep-alive\n\n";
        const batch = await readStored(afterId, count);
        const parts = batch.flatMap((event) => {
          const type = readEventType(event.json);
          [afterId, hasEnded] = [event.id, type === "execution.ended"];
          const start = JSON.stringify({ id: event.id, execution_id: id, at: event.at }).slice(0, -1);
          return [Buffer.from(`id: ${event.id}\nevent: ${type}\ndata: ${start},`), event.json.subarray(1), EVENT_END];
        });
        // An event that comes alone may be large, so it is not copied.
        yield* count === 1 ? parts : [Buffer.concat(parts)];
      }
      return streamResponse(c, "text/event-stream", async function* (signal) {
        while (!signal.aborted) {
          const { count, bytes, hasMore } = await planBatch(afterId);
          const release = await replies.wait(c.env.outgoing, bytes, signal);
          if (!release) return;
          yield* sendBatch(count);
          release();
          if (hasEnded) return;
          if (!hasMore && (await events.next(id, afterId, { waitMs: KEEP_ALIVE_MS, signal })) === "deleted") return;
        }
      });
    },
  }),

  listToolCalls: route("GET /v1/executions/{id}/tool_calls", listToolCalls, {
    summary: "List an execution's calls, oldest first",
    query: pageQuery,
    reply: [200, "A page of calls.", pageSchema(toolCallSchema)],
    handle: (list, { params, query }) => list(params.id, query),
  }),

  readOutput: route("GET /v1/executions/{id}/tool_calls/{call_id}/output", readOutput, {
    summary: "Read a call's stored output",
    params: idParams.extend({ call_id: idText }),
    query: z.object({
      offset: byteCount.min(0).default(0).describe("In bytes."),
      limit: byteCount
        .min(LONGEST_CHARACTER_BYTES)
        .max(LIMITS.api.outputPageBytes)
        .default(LIMITS.api.defaultOutputPageBytes)
        .describe("In bytes."),
    }),
    reply: [200, "A page of text. No character is split between pages.", outputPageSchema],
    handle: (read, { params, query }) => read(params.id, params.call_id, query),
  }),
};

function commandRoute(name: Command, summary: string) {
  return route(`POST /v1/executions/{id}/${name}`, commandExecution, {
    summary,
    reply: [202, "The request is stored; the phase follows.", executionSchema],
    handle: async (send, { params, log }) => logged(log, `execution.${name}_requested`, await send(params.id, name)),
  });
}

function logged(log: Logger, event: string, execution: Execution): Execution {
  log.info({ execution_id: execution.id, session_id: execution.session_id }, event);
  return execution;
}

/** The type is as a rule the first key, which spares parsing a large event. */
const readEventType = (json: Buffer): string =>
  /^\{"type":"([\w.]+)"/.exec(json.toString("latin1", 0, 64))?.[1] ?? JSON.parse(json.toString()).type;
