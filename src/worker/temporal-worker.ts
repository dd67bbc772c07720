import {
  type LogLevel,
  type LogMetadata,
  NativeConnection,
  Runtime,
  Worker,
  type WorkerOptions,
} from "@temporalio/worker";
import { distPath } from "../config/dist.js";
import type { RunnerConfig } from "../config/runner-config.js";
import { type TemporalTarget, temporalUnreachable } from "../config/temporal.js";
import { errorMessage, HoldfastError } from "../domain/errors.js";
import type { Logger } from "../domain/logger.js";

/** Waiting workflows are dropped from memory beyond this, and replayed when they wake. */
const MAX_CACHED_WORKFLOWS = 50;

/** Sends the SDK's logs through ours, and leaves signals to the caller. Once a process. */
export function installRuntime(log: Logger): void {
  const write = (level: LogLevel, message: string, fields: LogMetadata = {}): void => {
    // As is meant for the workers on a host's own queues.
    if (message.startsWith("No workflows registered")) return;
    const { taskToken: _, ...rest } = fields;
    (level === "ERROR" ? log.error : level === "WARN" ? log.warn : log.debug).call(log, rest, message);
  };
  const at = (level: LogLevel) => (message: string, fields?: LogMetadata) => write(level, message, fields);
  const quiet = { trace: at("TRACE"), debug: at("DEBUG"), info: at("INFO") };
  Runtime.install({
    logger: { ...quiet, log: write, warn: at("WARN"), error: at("ERROR") },
    telemetryOptions: { logging: { filter: { core: "WARN", other: "ERROR" }, forward: {} } },
    shutdownSignals: [],
  });
}

export const connectWorker = ({ connection }: TemporalTarget): Promise<NativeConnection> =>
  NativeConnection.connect(connection).catch((error) => Promise.reject(temporalUnreachable(connection.address, error)));

/** Each has slots of its own. Only the one on the configured task queue runs workflows. */
export async function createWorker(
  config: RunnerConfig,
  options: Pick<WorkerOptions, "connection" | "namespace" | "taskQueue" | "activities">,
  slots: number,
): Promise<Worker> {
  try {
    return await Worker.create({
      ...options,
      ...(options.taskQueue === config.taskQueue && { workflowBundle: { codePath: distPath("workflow-bundle.js") } }),
      maxConcurrentActivityTaskExecutions: slots,
      maxCachedWorkflows: MAX_CACHED_WORKFLOWS,
      // Each poll that a frozen or vanished worker has open swallows a task until that times out.
      maxConcurrentWorkflowTaskPolls: 2,
      maxConcurrentActivityTaskPolls: 1,
      // A dead worker's workflows stall for this long.
      stickyQueueScheduleToStartTimeout: "1s",
      // By default heartbeats are held back for most of their timeout, which leaves no room for a busy event loop.
      maxHeartbeatThrottleInterval: Math.min(1000, config.heartbeatTimeoutMs / 4),
      shutdownGraceTime: 0,
    });
  } catch (error) {
    const message = `Temporal refused a worker in namespace "${options.namespace}" (${errorMessage(error)}); check TEMPORAL_NAMESPACE and the credentials.`;
    throw new HoldfastError("temporal_unreachable", message, { cause: error });
  }
}
