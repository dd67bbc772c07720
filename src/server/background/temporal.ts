import { setTimeout as sleep } from "node:timers/promises";
import { Connection, isGrpcServiceError, WorkflowClient, WorkflowNotFoundError } from "@temporalio/client";
import { type TemporalTarget, temporalUnreachable } from "../../config/temporal.js";
import type { Timers } from "../../control/schedules.js";
import { HoldfastError } from "../../domain/errors.js";
import { SESSION_WORKFLOW_TYPE, type SignalArguments, toWorkflowId } from "../../domain/temporal-names.js";
import type { SignalMessage } from "../../store/records.js";
import type { Courier } from "./outbox.js";
import { temporalTimers } from "./timers.js";

export interface TemporalLink {
  signals: Courier;
  timers: Timers;
  /** Rejects, with the reason, unless the namespace answers. */
  check(): Promise<void>;
  close(): Promise<void>;
}

const CALL_TIMEOUT_MS = 4000;
const LONGEST_RETRY_MS = 2000;
// `/healthz` needs no token, so it must not be a way to flood Temporal.
const CHECK_REUSE_MS = 250;
const GRPC = { notFound: 5, permissionDenied: 7, unauthenticated: 16 };

const signalArgumentsOf = ({ executionId: execution_id, turnSeq }: SignalMessage): SignalArguments =>
  turnSeq === undefined ? [{ execution_id }] : [{ execution_id }, turnSeq];

function unlessNotFound(error: unknown): undefined {
  if (!(error instanceof WorkflowNotFoundError)) throw error;
}

export function linkTemporal(target: TemporalTarget, taskQueue: string): TemporalLink {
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
      throw failureOf(error, target);
    } finally {
      setTimeout(() => (recentCheck = undefined), CHECK_REUSE_MS).unref();
    }
  }

  /** What a workflow that has ended last saw of its session. Its successor checks the store against that. */
  async function readLastLease(workflowId: string): Promise<number | undefined> {
    const last = await workflows.getHandle(workflowId).describe().catch(unlessNotFound);
    return last?.status.name === "COMPLETED" ? workflows.getHandle(workflowId, last.runId).result() : undefined;
  }

  async function wake(message: SignalMessage): Promise<void> {
    const workflowId = toWorkflowId(message.sessionId);
    const signalArgs = signalArgumentsOf(message);
    // A decision nearly always finds its workflow running, and someone is waiting for it: one call is enough.
    if (message.signal !== "invoke") {
      const sending = workflows.getHandle(workflowId).signal(message.signal, ...signalArgs);
      if (await sending.then(() => true, unlessNotFound)) return;
    }
    const lease = await readLastLease(workflowId);
    await workflows.signalWithStart(SESSION_WORKFLOW_TYPE, {
      workflowId,
      args: lease === undefined ? [] : [undefined, lease],
      taskQueue,
      // A frozen worker sits on each task that it is handed for this long. The default is 10 s.
      workflowTaskTimeout: "5s",
      signal: message.signal,
      signalArgs,
    });
  }

  return {
    signals: {
      kind: "signal",
      maxInFlight: 32,
      timeoutMs: CALL_TIMEOUT_MS,
      retryMs: ({ attempts }) => Math.min(LONGEST_RETRY_MS, 50 * 2 ** attempts),
      async send({ payload }, signal) {
        if (payload.kind === "signal") await connection.withAbortSignal(signal, () => wake(payload));
      },
    },
    timers: temporalTimers({ connection, namespace, taskQueue, explain: (error) => failureOf(error, target) }),
    check: () => (recentCheck ??= check()),
    close: () => connection.close(),
  };
}

/** Temporal may be starting beside us, so it gets a while to appear. */
export async function awaitTemporal(temporal: TemporalLink, patienceMs: number): Promise<void> {
  for (const deadline = performance.now() + patienceMs; performance.now() < deadline; await sleep(100)) {
    try {
      return await temporal.check();
    } catch {
      // The last try, below, reports the cause.
    }
  }
  await temporal.check();
}

function failureOf(cause: unknown, { connection: { address }, namespace }: TemporalTarget): HoldfastError {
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
