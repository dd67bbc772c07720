import {
  type Connection,
  isGrpcServiceError,
  ScheduleAlreadyRunning,
  ScheduleClient,
  ScheduleNotFoundError,
} from "@temporalio/client";
import type { Timers } from "../../control/schedules.js";
import { HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";

interface TimerParts {
  connection: Connection;
  namespace: string;
  taskQueue: string;
  explain(error: unknown): HoldfastError;
}

const WORKFLOW_TYPE = "holdfast/schedule-fired";
// Temporal answers for a schedule from a worker of its own, which may still be starting.
const CALL_TIMEOUT_MS = 10_000;
const SHOWN_TIMES = 3;
const INVALID_ARGUMENT = 3;

const temporalIdOf = (id: string): string => `schedule-${id}`;

export function temporalTimers({ connection, namespace, taskQueue, explain }: TimerParts): Timers {
  const schedules = new ScheduleClient({ connection, namespace });
  const call = <Result>(work: () => Promise<Result>) => connection.withDeadline(Date.now() + CALL_TIMEOUT_MS, work);
  const causeOf = (error: unknown): unknown => (error instanceof Error && error.cause) || error;

  return {
    async set({ id, cron, timeZone }) {
      try {
        await call(() =>
          schedules.create({
            scheduleId: temporalIdOf(id),
            spec: { cronExpressions: [cron], timezone: timeZone },
            action: { type: "startWorkflow", workflowType: WORKFLOW_TYPE, taskQueue, args: [id] },
            // This is about firings that wait for a worker. The store applies the schedule's own rule to its runs.
            policies: { overlap: "SKIP", catchupWindow: LIMITS.schedules.catchUpMs },
          }),
        );
      } catch (error) {
        if (error instanceof ScheduleAlreadyRunning) return;
        const cause = causeOf(error);
        const isRefusal = isGrpcServiceError(cause) && cause.code === INVALID_ARGUMENT;
        if (!isRefusal && !(error instanceof TypeError)) throw explain(cause);
        const reason = isRefusal ? cause.details : (error as TypeError).message;
        throw new HoldfastError(
          "invalid_request",
          `Temporal cannot read "${cron}" in ${timeZone} (${reason}); correct it.`,
        );
      }
    },

    async clear(id) {
      await call(() => schedules.getHandle(temporalIdOf(id)).delete()).catch((error: unknown) => {
        if (!(error instanceof ScheduleNotFoundError)) throw explain(causeOf(error));
      });
    },

    async nextTimes(id) {
      const { info } = await call(() => schedules.getHandle(temporalIdOf(id)).describe());
      return info.nextActionTimes.slice(0, SHOWN_TIMES).map((time) => time.toISOString());
    },
  };
}
