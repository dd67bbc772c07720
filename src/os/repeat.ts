import { setImmediate, setTimeout as sleep } from "node:timers/promises";

export interface Repeater {
  /** Runs the job now, or once more as soon as the current run ends. */
  wake(): void;
  /** Resolves when the current run has ended. */
  stop(): Promise<void>;
}

/** Runs a job now and then after each pause, never twice at once. A failure is reported and ends nothing. */
export function repeat(job: () => Promise<void>, pauseMs: number, onError: (error: unknown) => void): Repeater {
  let stopped = false;
  let pause = new AbortController();

  const running = (async () => {
    while (!stopped) {
      pause = new AbortController();
      await job().catch(onError);
      // A job that is woken again and again must still let the event loop turn.
      await sleep(pauseMs, undefined, { signal: pause.signal }).catch(() => setImmediate());
    }
  })();

  return {
    wake: () => pause.abort(),
    stop() {
      stopped = true;
      pause.abort();
      return running;
    },
  };
}
