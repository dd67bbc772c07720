type Activity = (...args: never[]) => Promise<unknown>;

export interface IdleWatch {
  /** The same activities, which now count as work. */
  watched(activities: Record<string, Activity>): Record<string, Activity>;
  /** Calls back once in each spell in which none of them has run for this long. */
  whenIdle(seconds: number, callback: () => void): void;
}

export function watchForIdleness(): IdleWatch {
  let running = 0;
  let lastBusyAt = 0;

  const counted =
    (activity: Activity): Activity =>
    (...args) => {
      running++;
      return activity(...args).finally(() => {
        running--;
        lastBusyAt = performance.now();
      });
    };

  return {
    watched: (activities) =>
      Object.fromEntries(Object.entries(activities).map(([name, activity]) => [name, counted(activity)])),

    whenIdle(seconds, callback) {
      lastBusyAt = performance.now();
      let lastSpellAt: number | undefined;
      setInterval(
        () => {
          if (running > 0 || lastSpellAt === lastBusyAt || performance.now() - lastBusyAt < seconds * 1000) return;
          lastSpellAt = lastBusyAt;
          callback();
        },
        Math.min(1000, seconds * 100),
      ).unref();
    },
  };
}
