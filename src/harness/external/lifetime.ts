import { HoldfastError } from "../../domain/errors.js";
import type { Logger } from "../../domain/logger.js";
import { RetryableEngineError } from "./errors.js";

interface Timeout {
  ms: number;
  /** The start of the error's message, which goes on to name the time and the setting. */
  message: string;
  setting: string;
  /** If given, the time counts from the last `touch`, and not while this holds. */
  isBusy?: () => boolean;
}

type Release = () => Promise<void> | void;

export type Lifetime = ReturnType<typeof openLifetime>;

/** The life of one engine process: how long it is waited for, and what is released with it. */
export function openLifetime(causes: readonly AbortSignal[], log: Logger) {
  const controller = new AbortController();
  const releases: Release[] = [];
  const follow = (): void => controller.abort(causes.find(({ aborted }) => aborted)?.reason);
  for (const cause of causes) cause.addEventListener("abort", follow);
  if (causes.some(({ aborted }) => aborted)) follow();
  let stall: NodeJS.Timeout | undefined;
  let ended = false;

  /** Releases everything. Never rejects, and may be called again. */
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
    /** Aborts when the engine must go at once, with the cause as its reason. */
    signal: controller.signal,
    abort: (reason: unknown) => controller.abort(reason),
    end,
    /** Reports a sign of life from the engine, which restarts the stall timeout. */
    touch: () => void stall?.refresh(),
    defer(release: Release): void {
      releases.push(release);
      // An engine that was given up on may still finish starting.
      if (ended) void end();
    },
    /** Waits for the engine, but not past an abort or the timeout: an engine may never answer. */
    waitFor<Result>(work: Promise<Result>, { ms, message, setting, isBusy }: Timeout): Promise<Result> {
      const timer: NodeJS.Timeout = setTimeout(() => {
        if (isBusy?.()) return void timer.refresh();
        const reason = `${message} ${ms / 1000} s; raise ${setting} if it needs longer.`;
        controller.abort(new RetryableEngineError("engine_stalled", reason));
      }, ms);
      stall = isBusy && timer;
      return new Promise<Result>((resolve, reject) => {
        const giveUp = (): void => reject(controller.signal.reason);
        controller.signal.addEventListener("abort", giveUp);
        if (controller.signal.aborted) giveUp();
        work.then(resolve, reject);
      }).finally(() => {
        stall = undefined;
        clearTimeout(timer);
      });
    },
  };
}
