import type { Readable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { formatBytes } from "../../domain/text.js";
import { createOutputMeter } from "../../os/output-meter.js";
import type { Exchange } from "../external/exchange.js";

const { stepOutputBytes: bytes, stepOutputLines: lines } = LIMITS.externalEngines;

/**
 * An agent's output, read no faster than it is handled. A loaded conversation is replayed whole, so only what comes
 * while `isPrompting` is counted.
 */
export function readAgentOutput(
  stdout: Readable,
  { name, exchange, isPrompting }: { name: string; exchange: Exchange; isPrompting(): boolean },
): ReadableStream<Uint8Array> {
  const chunks: AsyncIterator<Buffer, undefined> = stdout[Symbol.asyncIterator]();
  const meter = createOutputMeter({ bytes, lines });
  let { steps } = exchange.progress;
  return new ReadableStream({
    async pull(controller) {
      // Gives other sessions their turn, however full the pipe is.
      await setImmediate();
      const { value } = await chunks.next();
      if (!value) return controller.close();
      if (steps !== exchange.progress.steps) meter.renew();
      steps = exchange.progress.steps;
      if (!isPrompting() || meter.admits(value)) return controller.enqueue(value);
      const message = `${name} sent over ${lines} lines or ${formatBytes(bytes)} in one step, and was stopped; check the agent.`;
      exchange.fail(new HoldfastError("engine_failed", message));
    },
  });
}
