// What a worker does for its operator: probes, counters, traces, and clearing deleted sessions.

import { once } from "node:events";
import { createServer } from "node:http";
import type { NativeConnection } from "@temporalio/worker";
import { readBuildRecord } from "../config/manifest.js";
import { createHomeClearer } from "../control/deletion/clear-home.js";
import type { Environment } from "../domain/environment.js";
import { errorMessage, HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import type { Logger } from "../domain/logger.js";
import { repeat } from "../os/repeat.js";
import { createStoreProbe } from "../store/open.js";
import { createCounters } from "../telemetry/metrics.js";
import { addObserver } from "../telemetry/observer.js";
import type { Traces } from "../telemetry/traces.js";
import type { WorkerServices } from "../turn/context.js";
import { findWorkerDiskFault } from "./disks.js";

const CLEARING_MS = 5000;
const TEMPORAL_PROBE_MS = 3000;

/** Returns what stops it all. */
export async function startOperations(
  services: WorkerServices,
  temporal: NativeConnection,
  isTakingWork: () => boolean,
) {
  const { store, config, environment, log } = services;
  const warn = (job: string) => (error: unknown) => log.warn({ error: errorMessage(error) }, `${job}.failed`);
  const traces = await tracesIfAsked(environment, log);
  const checkStore = createStoreProbe(store);
  async function checkReady(): Promise<void> {
    if (!isTakingWork()) throw new Error("The worker is starting, draining or stopping.");
    const fault = await findWorkerDiskFault(config);
    if (fault) throw new HoldfastError(fault.code, fault.message);
    await Promise.all([checkStore(), checkTemporal(temporal)]);
  }
  const probeUrl = environment.HOLDFAST_PROBE_URL;
  const stopProbes = probeUrl ? await serveProbes(probeUrl, checkReady) : undefined;
  const counters = createCounters(store);
  const removals = [counters, ...(traces ? [traces] : [])].map(addObserver);
  const loops = [
    repeat(counters.flush, LIMITS.operations.metricsDelayMs, warn("counters")),
    repeat(createHomeClearer({ ...config, store, log }), CLEARING_MS, warn("deletion")),
  ];

  return async (): Promise<void> => {
    stopProbes?.();
    for (const remove of removals) remove();
    await Promise.all([
      counters.flush().catch(warn("counters")),
      traces?.close().catch(warn("traces")),
      ...loops.map((loop) => loop.stop()),
    ]);
  };
}

const checkTemporal = (temporal: NativeConnection): Promise<unknown> =>
  temporal
    .withDeadline(Date.now() + TEMPORAL_PROBE_MS, () => temporal.workflowService.getSystemInfo({}))
    .catch((cause: unknown) => Promise.reject(new Error("Temporal does not answer.", { cause })));

/** A local stack inherits the shell's variables, which may be meant for another program. So none stops the worker. */
async function tracesIfAsked(environment: Environment, log: Logger): Promise<Traces | undefined> {
  const setting = (name: string): string => environment[`OTEL_${name}`]?.trim().toLowerCase() ?? "";
  const hasEndpoint = setting("EXPORTER_OTLP_TRACES_ENDPOINT") || setting("EXPORTER_OTLP_ENDPOINT");
  const exporters = (setting("TRACES_EXPORTER") || (hasEndpoint ? "otlp" : "")).split(/\s*,\s*/);
  if (setting("SDK_DISABLED") === "true" || !exporters.includes("otlp")) return undefined;
  const protocol = setting("EXPORTER_OTLP_TRACES_PROTOCOL") || setting("EXPORTER_OTLP_PROTOCOL") || "http/protobuf";
  try {
    if (protocol !== "http/protobuf" && protocol !== "http/json") {
      throw new Error(`Traces cannot be sent by ${protocol}; set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf.`);
    }
    const { startTraces } = await import("../telemetry/traces.js");
    return startTraces({ json: protocol === "http/json", version: readBuildRecord().version });
  } catch (error) {
    log.warn({ error: errorMessage(error) }, "traces.off");
    return undefined;
  }
}

/** Answers `/livez` for as long as the event loop turns, and `/readyz` by `checkReady`. Returns what stops it. */
async function serveProbes(address: string, checkReady: () => Promise<void>): Promise<() => void> {
  if (!/^http:\/\//.test(address) || !URL.canParse(address)) {
    const message = `HOLDFAST_PROBE_URL is "${address}"; set it to an address like http://0.0.0.0:7235.`;
    throw new HoldfastError("invalid_config", message);
  }
  const url = new URL(address);
  const server = createServer((request, response) => {
    const answer = (status: number, text: string): void =>
      void response.writeHead(status, { "content-type": "text/plain; charset=utf-8" }).end(`${text}\n`);
    const path = request.url?.split("?")[0];
    if (path === "/livez") return answer(200, "ok");
    if (path !== "/readyz") return answer(404, "Ask for /livez or /readyz.");
    checkReady().then(
      () => answer(200, "ok"),
      (error: unknown) => answer(503, errorMessage(error)),
    );
  });
  server.listen({ host: url.hostname.replace(/^\[|\]$/g, ""), port: Number(url.port || 80) });
  await once(server, "listening").catch((cause: unknown) => {
    const message = `The worker cannot listen on ${url.host} (${errorMessage(cause)}); give each worker its own HOLDFAST_PROBE_URL.`;
    throw new HoldfastError("port_in_use", message, { cause });
  });
  return () => server.close().closeAllConnections();
}
