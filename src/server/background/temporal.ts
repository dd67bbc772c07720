import {
  Connection,
  isGrpcServiceError,
  ScheduleAlreadyRunning,
  ScheduleClient,
  ScheduleNotFoundError,
  WorkflowClient,
  WorkflowNotFoundError,
} from "@temporalio/client";
import { type TemporalTarget, temporalUnreachable } from "../../config/temporal.js";
import type { Timers } from "../../control/schedules.js";
import { toTemporalExpressions } from "../../domain/cron.js";
import { HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { SESSION_WORKFLOW_TYPE, type SignalArguments, toWorkflowId } from "../../domain/temporal-names.js";
import type { SignalMessage } from "../../store/records.js";
import type { Sender } from "./outbox.js";

export type TemporalLink = ReturnType<typeof linkTemporal>;

const CALL_TIMEOUT_MS = 4000;
// Temporal answers for a schedule from a worker of its own, which may still be starting.
const SCHEDULE_TIMEOUT_MS = 10_000;
const LONGEST_RETRY_MS = 2000;
// `/healthz` needs no token, so it must not be a way to flood Temporal.
const CHECK_REUSE_MS = 250;
const SHOWN_TIMES = 3;
const GRPC = { invalidArgument: 3, notFound: 5, permissionDenied: 7, unauthenticated: 16 };

export function linkTemporal(target: TemporalTarget, taskQueue: string) {
  const { namespace } = target;
  const connection = Connection.lazy({
    ...target.connection,
    // The outbox does the retrying.
    interceptors: [],
    // gRPC would otherwise wait up to two minutes before it notices that Temporal is back.
    channelArgs: { "grpc.initial_reconnect_backoff_ms": 100, "grpc.max_reconnect_backoff_ms": 1000 },
  });
  const workflows = new WorkflowClient({ connection, namespace });
  let recentCheck: Promise<void> | undefined;

  async function check(): Promise<void> {
    try {
      await connection.withDeadline(Date.now() + CALL_TIMEOUT_MS, () =>
        connection.workflowService.describeNamespace({ namespace }),
      );
    } catch (error) {
      throw explainFailure(error, target);
    } finally {
      setTimeout(() => (recentCheck = undefined), CHECK_REUSE_MS).unref();
    }
  }

  const signals: Sender = {
    kind: "signal",
    maxInFlight: 32,
    timeoutMs: CALL_TIMEOUT_MS,
    retryMs: ({ attempts }) => Math.min(LONGEST_RETRY_MS, 50 * 2 ** attempts),
    async send({ payload }, signal) {
      if (payload.kind === "signal")
        await connection.withAbortSignal(signal, () => wake(workflows, taskQueue, payload));
    },
  };
  return {
    signals,
    timers: createTimers(connection, target, taskQueue),
    /** Rejects, with the reason, unless the namespace answers. */
    check: () => (recentCheck ??= check()),
    close: () => connection.close(),
  };
}

async function wake(workflows: WorkflowClient, taskQueue: string, message: SignalMessage): Promise<void> {
  const { signal, executionId: execution_id, turnSeq } = message;
  const workflowId = toWorkflowId(message.sessionId);
  const signalArgs: SignalArguments = turnSeq === undefined ? [{ execution_id }] : [{ execution_id }, turnSeq];
  const workflow = workflows.getHandle(workflowId);
  // A decision nearly always finds its workflow running, and someone is waiting for it: one call is enough.
  if (signal !== "invoke" && (await workflow.signal(signal, ...signalArgs).then(() => true, unlessNotFound))) return;

  // A workflow ends with the last lease that it saw. Its successor checks the store against that.
  const last = await workflow.describe().catch(unlessNotFound);
  const lease =
    last?.status.name === "COMPLETED" ? await workflows.getHandle(workflowId, last.runId).result() : undefined;
  await workflows.signalWithStart(SESSION_WORKFLOW_TYPE, {
    workflowId,
    args: lease === undefined ? [] : [undefined, lease],
    taskQueue,
    // A frozen worker sits on each task that it is handed for this long. The default is 10 s.
    workflowTaskTimeout: "5s",
    signal,
    signalArgs,
  });
}

function unlessNotFound(error: unknown): undefined {
  if (!(error instanceof WorkflowNotFoundError)) throw error;
}

function createTimers(connection: Connection, target: TemporalTarget, taskQueue: string): Timers {
  const schedules = new ScheduleClient({ connection, namespace: target.namespace });
  const call = <Result>(send: () => Promise<Result>) => connection.withDeadline(Date.now() + SCHEDULE_TIMEOUT_MS, send);
  const toScheduleId = (id: string): string => `schedule-${id}`;
  const rootCause = (error: unknown): unknown => (error instanceof Error && error.cause) || error;

  return {
    async set({ id, cron, dialect, timeZone }) {
      try {
        await call(() =>
          schedules.create({
            scheduleId: toScheduleId(id),
            spec: { cronExpressions: dialect === "cron" ? toTemporalExpressions(cron) : [cron], timezone: timeZone },
            action: { type: "startWorkflow", workflowType: "holdfast/schedule-fired", taskQueue, args: [id] },
            // This is about firings that wait for a worker. The store applies the schedule's own rule to its runs.
            policies: { overlap: "SKIP", catchupWindow: LIMITS.schedules.catchUpMs },
          }),
        );
      } catch (error) {
        if (error instanceof ScheduleAlreadyRunning) return;
        const cause = rootCause(error);
        const isRefusal = isGrpcServiceError(cause) && cause.code === GRPC.invalidArgument;
        if (!isRefusal && !(error instanceof TypeError)) throw explainFailure(cause, target);
        const message = `Temporal cannot read "${cron}" in ${timeZone} (${isRefusal ? cause.details : (error as TypeError).message}); correct it.`;
        throw new HoldfastError("invalid_request", message);
      }
    },

    async clear(id) {
      await call(() => schedules.getHandle(toScheduleId(id)).delete()).catch((error: unknown) => {
        if (!(error instanceof ScheduleNotFoundError)) throw explainFailure(rootCause(error), target);
      });
    },

    async nextTimes(id) {
      const { info } = await call(() => schedules.getHandle(toScheduleId(id)).describe());
      return info.nextActionTimes.slice(0, SHOWN_TIMES).map((time) => time.toISOString());
    },
  };
}

function explainFailure(cause: unknown, { connection: { address }, namespace }: TemporalTarget): HoldfastError {
  const code: number | undefined = isGrpcServiceError(cause) ? cause.code : undefined;
  const refusal = (message: string) => new HoldfastError("temporal_unreachable", message, { cause });
  if (code === GRPC.notFound) {
    return refusal(`Temporal at ${address} has no namespace "${namespace}"; create it or correct TEMPORAL_NAMESPACE.`);
  }
  if (code === GRPC.permissionDenied || code === GRPC.unauthenticated) {
    return refusal(`Temporal at ${address} refuses these credentials; check TEMPORAL_API_KEY and TEMPORAL_TLS_*.`);
  }
  return temporalUnreachable(address, cause);
}
