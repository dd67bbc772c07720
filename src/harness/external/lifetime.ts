import { HoldfastError } from "../../domain/errors.js";
import type { Logger } from "../../domain/logger.js";
import { RetryableEngineError } from "./engine.js";

interface Timeout {
  ms: number;
  /** The start of the error's message, which goes on to name the time and the setting. */
  message: string;
  setting: string;
  /** If given, the time counts from the last `touch`, and not while this holds. */
  isBusy?: () => boolean;
}

/** The life of one engine process: how long it is waited for, and what is released with it. */
export interface Lifetime {
  /** Aborts when the engine must go at once. */
  signal: AbortSignal;
  abort(reason: unknown): void;
  /** Reports a sign of life from the engine. */
  touch(): void;
  defer(release: () => Promise<void> | void): void;
  /** Waits for the engine, but not past an abort or the timeout: an engine may never answer. */
  waitFor<Result>(work: Promise<Result>, timeout: Timeout): Promise<Result>;
  /** Releases everything. Never rejects, and may be called again. */
  end(): Promise<void>;
}

export function openLifetime(causes: readonly AbortSignal[], log: Logger): Lifetime {
  const controller = new AbortController();
  const releases: (() => Promise<void> | void)[] = [];
  const follow = (): void => controller.abort(causes.find(({ aborted }) => aborted)?.reason);
  for (const cause of causes) cause.addEventListener("abort", follow);
  if (causes.some(({ aborted }) => aborted)) follow();
  let stall: NodeJS.Timeout | undefined;
  let ended = false;

  async function end(): Promise<void> {
    for (const cause of causes) cause.removeEventListener("abort", follow);
    controller.abort(new HoldfastError("engine_failed", "The prompt is over."));
    for (let release = releases.pop(); release; release = releases.pop()) {
      try {
        await release();
      } catch (error) {
        log.warn({ err: error }, "engine.release_failed");
      }
    }
    ended = true;
  }

  return {
    signal: controller.signal,
    abort: (reason) => controller.abort(reason),
    end,
    touch: () => void stall?.refresh(),
    defer(release) {
      releases.push(release);
      // An engine that was given up on may still finish starting.
      if (ended) void end();
    },
    waitFor(work, { ms, message, setting, isBusy }) {
      const timer: NodeJS.Timeout = setTimeout(() => {
        if (isBusy?.()) return void timer.refresh();
        const reason = `${message} ${ms / 1000} s; raise ${setting} if it needs longer.`;
        controller.abort(new RetryableEngineError("engine_stalled", reason));
      }, ms);
      stall = isBusy && timer;
      return new Promise<Awaited<typeof work>>((resolve, reject) => {
        const giveUp = (): void => reject(controller.signal.reason);
        controller.signal.addEventListener("abort", giveUp);
        if (controller.signal.aborted) giveUp();
        Promise.resolve(work).then(resolve, reject);
      }).finally(() => {
        stall = undefined;
        clearTimeout(timer);
      });
    },
  };
}
