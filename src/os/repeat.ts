export interface Repeater {
  /** Runs the job now, or once more as soon as the current run ends. */
  wake(): void;
  /** Resolves when the current run has ended. */
  stop(): Promise<void>;
}

/** Runs a job now and then after each pause, never twice at once. A failure is reported and ends nothing. */
export function repeat(job: () => Promise<void>, pauseMs: number, onError: (error: unknown) => void): Repeater {
  let stopped = false;
  let woken = false;
  let endPause = (): void => {};

  const running = (async () => {
    while (!stopped) {
      woken = false;
      await job().catch(onError);
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, woken || stopped ? 0 : pauseMs);
        endPause = () => {
          clearTimeout(timer);
          resolve();
        };
      });
    }
  })();

  return {
    wake() {
      woken = true;
      endPause();
    },
    stop() {
      stopped = true;
      endPause();
      return running;
    },
  };
}
