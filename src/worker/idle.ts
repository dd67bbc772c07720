import { once } from "node:events";

type Activity = (...args: never[]) => Promise<unknown>;

const COLLECT = "HeapProfiler.collectGarbage";
const THREADS_WITHIN_MS = 5000;

export function watchForIdleness() {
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
    /** The same activities, which now count as work. */
    watched: (activities: Record<string, Activity>) =>
      Object.fromEntries(Object.entries(activities).map(([name, activity]) => [name, counted(activity)])),

    /** For work that is no activity. */
    noteBusy(): void {
      lastBusyAt = performance.now();
    },

    /** Calls back once in each spell in which none of them has run for this long. */
    whenIdle(seconds: number, callback: () => void): void {
      lastBusyAt = performance.now();
      let lastSpellAt: number | undefined;
      const check = (): void => {
        if (running > 0 || lastSpellAt === lastBusyAt || performance.now() - lastBusyAt < seconds * 1000) return;
        lastSpellAt = lastBusyAt;
        callback();
      };
      setInterval(check, Math.min(1000, seconds * 100)).unref();
    },
  };
}

/**
 * V8 keeps the heap of its busiest moment until more work comes, which may be in a month. Only the inspector can
 * shrink it, here and in the workflow thread. A session within the process opens no port.
 */
export async function releaseMemory(): Promise<void> {
  // Node can be built without the inspector, and then this import throws.
  const { Session } = await import("node:inspector/promises");
  const session = new Session();
  session.connect();
  try {
    const threads: string[] = [];
    session.on("NodeWorker.attachedToWorker", ({ params }) => threads.push(params.sessionId));
    await session.post("NodeWorker.enable", { waitForDebuggerOnStart: false });
    await session.post(COLLECT);
    for (const sessionId of threads) {
      const signal = AbortSignal.timeout(THREADS_WITHIN_MS);
      const answered = once(session, "NodeWorker.receivedMessageFromWorker", { signal });
      const message = JSON.stringify({ id: 1, method: COLLECT });
      await Promise.all([answered, session.post("NodeWorker.sendMessageToWorker", { sessionId, message })]);
    }
  } finally {
    session.disconnect();
  }
}
