import { HoldfastError } from "../../domain/errors.js";
import type { Logger } from "../../domain/logger.js";
import { RetryableError } from "./engine.js";

interface Patience {
  ms: number;
  /** Completed by the time and the setting, it is the error's message. */
  fault: string;
  setting: string;
  /** If given, the time counts from the last `touch`, and not while this holds. */
  isBusy?: () => boolean;
}

/** The life of one engine process: how long it is waited for, and what is released with it. */
export interface Lifetime {
  life: AbortController;
  touch(): void;
  defer(release: () => Promise<void> | void): void;
  /** Waits for the engine, but not past an abort or its patience: an engine may never answer. */
  within<Result>(work: Promise<Result>, patience: Patience): Promise<Result>;
  /** Releases everything. Never rejects, and may be called again. */
  end(): Promise<void>;
}

export function openLifetime(causes: readonly AbortSignal[], log: Logger): Lifetime {
  const life = new AbortController();
  const releases: (() => Promise<void> | void)[] = [];
  const follow = (): void => life.abort(causes.find(({ aborted }) => aborted)?.reason);
  for (const cause of causes) cause.addEventListener("abort", follow);
  if (causes.some(({ aborted }) => aborted)) follow();
  let stall: NodeJS.Timeout | undefined;
  let ended = false;

  async function end(): Promise<void> {
    for (const cause of causes) cause.removeEventListener("abort", follow);
    life.abort(new HoldfastError("engine_failed", "The prompt is over."));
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
    life,
    end,
    touch: () => void stall?.refresh(),
    defer(release) {
      releases.push(release);
      // An engine that was given up on may still finish starting.
      if (ended) void end();
    },
    within(work, { ms, fault, setting, isBusy }) {
      const timer: NodeJS.Timeout = setTimeout(() => {
        if (isBusy?.()) return void timer.refresh();
        const message = `${fault} ${ms / 1000} s; raise ${setting} if it needs longer.`;
        life.abort(new RetryableError("engine_stalled", message));
      }, ms);
      stall = isBusy && timer;
      return new Promise<Awaited<typeof work>>((resolve, reject) => {
        const giveUp = (): void => reject(life.signal.reason);
        life.signal.addEventListener("abort", giveUp);
        if (life.signal.aborted) giveUp();
        Promise.resolve(work).then(resolve, reject);
      }).finally(() => {
        stall = undefined;
        clearTimeout(timer);
      });
    },
  };
}
