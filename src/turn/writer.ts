import type { EngineEvent } from "../api/events.js";
import type { DeferredWrite, FencedWrite } from "../store/locked-execution.js";

/** How long a deferred write may wait: one that a person watches arrive, and any other. */
const WATCHED_WAIT_MS = 25;
const LONGEST_WAIT_MS = 1000;

/** How an attempt writes. Everything reaches the store in the order in which it was given. */
export interface Writer {
  write: FencedWrite;
  defer: DeferredWrite;
  /** Defers an event, and joins the pieces of one text. */
  emit(event: EngineEvent): void;
}

/** A step costs two transactions, not six, because what can wait a moment rides with the next write. */
export function createWriter(fenced: FencedWrite, onError: (error: unknown) => void): Writer {
  const deferred: { work: Parameters<DeferredWrite>[0]; event?: EngineEvent }[] = [];
  const timers = new Map<number, NodeJS.Timeout>();
  let hasGap = false;

  const write: FencedWrite = (work, options) => {
    let riders: typeof deferred = [];
    return fenced(async (locked) => {
      for (const timer of timers.values()) clearTimeout(timer);
      timers.clear();
      riders = hasGap ? [] : deferred.splice(0);
      for (const rider of riders) await rider.work(locked);
      try {
        return await work(locked);
      } catch (error) {
        // They are rolled back too, through no fault of theirs.
        deferred.unshift(...riders.splice(0));
        throw error;
      }
    }, options).catch((error: unknown) => {
      // These may or may not be stored. None may follow them, so that the next attempt goes on from what is.
      hasGap ||= riders.length > 0;
      throw error;
    });
  };

  function add(rider: (typeof deferred)[number], waitMs: number): void {
    deferred.push(rider);
    const flush = () => write(() => {}, { synced: false }).catch(onError);
    if (!timers.has(waitMs)) timers.set(waitMs, setTimeout(flush, waitMs).unref());
  }

  return {
    write,
    defer: (work, { isWatched = false } = {}) => add({ work }, isWatched ? WATCHED_WAIT_MS : LONGEST_WAIT_MS),
    emit(given) {
      const last = deferred.at(-1)?.event;
      if (last?.type === "text.delta" && given.type === "text.delta" && last.message_id === given.message_id) {
        last.text += given.text;
        return;
      }
      const event = { ...given };
      add({ event, work: (locked) => locked.emit(event) }, WATCHED_WAIT_MS);
    },
  };
}
