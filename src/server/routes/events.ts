import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import { type ExecutionEvent, eventBodySchema } from "../../api/events.js";
import { findExecution, readEvents } from "../../control/executions.js";
import { HoldfastError } from "../../domain/errors.js";
import type { Services } from "../http/context.js";
import { type Api, idParams, needs } from "./route.js";
import { streamed } from "./streamed.js";

const KEEP_ALIVE_MS = 15_000;
const BATCH_SIZE = 200;

const eventSchema = eventBodySchema.and(z.object({ id: z.int(), execution_id: z.string(), at: z.iso.datetime() }));

export function eventRoutes(api: Api): void {
  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/executions/{id}/events",
      operationId: "followEvents",
      summary: "Follow an execution's events to its end",
      request: {
        params: idParams,
        headers: z.object({
          "last-event-id": z
            .string()
            .regex(/^\d{0,9}$/, "Use the id of the last event that you read")
            .optional(),
        }),
      },
      responses: {
        200: {
          description: "Server-sent events. Each has its `id`, its type as `event`, and this JSON as `data`.",
          content: { "text/event-stream": { schema: eventSchema } },
        },
        204: { description: "The execution has ended and no event is left to read." },
      },
    }),
    async (c) => {
      const afterId = Number(c.req.valid("header")["last-event-id"] ?? 0);
      const { id, endedAt, lastEventId } = await findExecution(c.var.control, c.var.caller, c.req.valid("param").id);
      if (endedAt !== null && afterId >= lastEventId) return c.body(null, 204);
      if (afterId > lastEventId) {
        throw new HoldfastError("invalid_request", `The last event of ${id} is ${lastEventId}; correct Last-Event-ID.`);
      }
      return streamed(c, "text/event-stream", (signal) => frames(c.var.services, { id, afterId, signal }));
    },
  );
}

async function* frames(
  { control, events }: Services,
  { id, afterId, signal }: { id: string; afterId: number; signal: AbortSignal },
): AsyncGenerator<string, void> {
  for (let lastId = afterId; !signal.aborted; ) {
    const batch = await readEvents(control, id, lastId, BATCH_SIZE);
    yield batch.map(frameOf).join("") || ": keep-alive\n\n";
    const last = batch.at(-1);
    if (last?.type === "execution.ended") return;
    lastId = last?.id ?? lastId;
    if (batch.length === BATCH_SIZE) continue;
    if ((await events.next(id, lastId, { waitMs: KEEP_ALIVE_MS, signal })) === "deleted") return;
  }
}

const frameOf = (event: ExecutionEvent): string =>
  `id: ${event.id}\nevent: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`;
