import { once } from "node:events";

const COLLECT = "HeapProfiler.collectGarbage";
const THREADS_WITHIN_MS = 5000;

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
