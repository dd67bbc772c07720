/** The process in which the kit runs an adapter: real turns, on the kit's orders in place of Temporal's. */
import { resolveConfig } from "../../config/runner-config.js";
import { failureOf } from "../../domain/errors.js";
import { silentLogger } from "../../domain/logger.js";
import { createFromModule } from "../../harness/plugins/package.js";
import type { HarnessAdapter, Turn } from "../../harness/port.js";
import { createRegistry } from "../../harness/registry.js";
import { checkAdapter } from "../../harness/registry-guard.js";
import { runTurn } from "../../turn/run-turn.js";
import { openServices } from "../../worker/services.js";
import type { Order, Reply, Trip, WorkerMessage, WorkerStart } from "./messages.js";

const tell = (message: WorkerMessage): void => void process.send?.(message, () => {});

function tripping(adapter: HarnessAdapter, trip: Trip | undefined, abort: () => void): HarnessAdapter {
  return {
    ...adapter,
    runTurn(turn) {
      if (trip === "start") abort();
      if (trip !== "call") return adapter.runTurn(turn);
      const call: Turn["call"] = (...args) => {
        abort();
        return turn.call(...args);
      };
      // A copy would freeze the turn's getters.
      return adapter.runTurn(new Proxy(turn, { get: (_, key) => (key === "call" ? call : Reflect.get(turn, key)) }));
    },
  };
}

async function start({ moduleUrl, harness: id, config, stopMs }: WorkerStart) {
  const created = checkAdapter(await createFromModule(moduleUrl), { id });
  const services = await openServices(resolveConfig(config), { environment: process.env, log: silentLogger });
  const declaration = { id, activity: "Execute", threadId: created.capabilities.threadId, create: async () => created };
  const registry = createRegistry({ declarations: [declaration], refused: [] }, services.config, {
    stopMs,
    onBreach: (breach) => tell({ kind: "breach", breach }),
  });
  const adapter = await registry.adapter(id);
  const turns = new Map<string, AbortController>();

  return {
    capabilities: adapter.capabilities,
    abort: (executionId: string) => turns.get(executionId)?.abort(),
    turn(executionId: string, trip: Trip | undefined) {
      const controller = new AbortController();
      turns.set(executionId, controller);
      const engine = { harness: id, adapter: async () => tripping(adapter, trip, () => controller.abort()) };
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

async function obey(order: Order): Promise<Reply> {
  if (order.kind === "start") worker = await start(order);
  else if (order.kind === "turn") await worker?.turn(order.executionId, order.trip);
  else if (order.kind === "abort") worker?.abort(order.executionId);
  else await worker?.shutdown();
  return { capabilities: worker?.capabilities };
}

process.on("message", async ({ id, order }: { id: number; order: Order }) => {
  const reply = await obey(order).catch((error: unknown) => ({ failure: failureOf(error) }));
  tell({ kind: "reply", id, ...reply });
});
process.on("disconnect", () => process.exit(1));
