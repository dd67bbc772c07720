/** The process in which the kit runs an adapter: real turns, at the kit's request in place of Temporal's. */
import { resolveConfig } from "../../config/runner-config.js";
import { toFailure } from "../../domain/errors.js";
import { silentLogger } from "../../domain/logger.js";
import { createFromModule } from "../../harness/plugin-package.js";
import type { HarnessAdapter, Turn } from "../../harness/port.js";
import { checkAdapter, createRegistry } from "../../harness/registry.js";
import { runTurn } from "../../turn/run-turn.js";
import { openServices } from "../../worker/services.js";
import type { AbortPoint, WorkerMessage, WorkerReply, WorkerRequest } from "./worker-process.js";

const sendToKit = (message: WorkerMessage): void => void process.send?.(message, () => {});

function withAbortPoint(adapter: HarnessAdapter, abortAt: AbortPoint | undefined, abort: () => void): HarnessAdapter {
  return {
    ...adapter,
    runTurn(turn) {
      if (abortAt === "start") abort();
      if (abortAt !== "call") return adapter.runTurn(turn);
      const call: Turn["call"] = (...args) => {
        abort();
        return turn.call(...args);
      };
      // A copy would freeze the turn's getters.
      return adapter.runTurn(new Proxy(turn, { get: (_, key) => (key === "call" ? call : Reflect.get(turn, key)) }));
    },
  };
}

async function start({ moduleUrl, harness: id, config, stopMs }: Extract<WorkerRequest, { kind: "start" }>) {
  const created = checkAdapter(await createFromModule(moduleUrl), { id });
  const services = await openServices(resolveConfig(config), { environment: process.env, log: silentLogger });
  const declaration = { id, activity: "Execute", threadId: created.capabilities.threadId, create: async () => created };
  const registry = createRegistry({ declarations: [declaration], refused: [] }, services.config, {
    stopMs,
    onBreach: (breach) => sendToKit({ kind: "breach", breach }),
  });
  const adapter = await registry.adapter(id);
  const turns = new Map<string, AbortController>();

  return {
    capabilities: adapter.capabilities,
    abort: (executionId: string) => turns.get(executionId)?.abort(),
    turn(executionId: string, abortAt: AbortPoint | undefined) {
      const controller = new AbortController();
      turns.set(executionId, controller);
      const engine = { harness: id, adapter: async () => withAbortPoint(adapter, abortAt, () => controller.abort()) };
      return runTurn(services, { executionId, engine, signal: controller.signal });
    },
    async shutdown() {
      await adapter.releaseSession("ses_neverseen");
      // A library's user may boot an adapter and shut it down, and its activities do both again.
      await adapter.boot(services.config);
      await registry.shutdown();
      await adapter.shutdown();
      await services.close();
      // From here on, only what the adapter has left behind can keep the process alive.
      process.channel?.unref();
    },
  };
}

let worker: Awaited<ReturnType<typeof start>> | undefined;

async function handleRequest(request: WorkerRequest): Promise<WorkerReply> {
  if (request.kind === "start") worker = await start(request);
  else if (request.kind === "turn") await worker?.turn(request.executionId, request.abortAt);
  else if (request.kind === "abort") worker?.abort(request.executionId);
  else await worker?.shutdown();
  return { capabilities: worker?.capabilities };
}

process.on("message", async ({ id, request }: { id: number; request: WorkerRequest }) => {
  const reply = await handleRequest(request).catch((error: unknown) => ({ failure: toFailure(error) }));
  sendToKit({ kind: "reply", id, ...reply });
});
process.on("disconnect", () => process.exit(1));
