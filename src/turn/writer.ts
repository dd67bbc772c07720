import type { EngineEvent } from "../domain/events.js";
import type { DeferredWrite, FencedWrite } from "../store/lease.js";

const FLUSH_AFTER_MS = 25;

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
  let timer: NodeJS.Timeout | undefined;

  const write: FencedWrite = (work, options) =>
    fenced(async (locked) => {
      clearTimeout(timer);
      timer = undefined;
      const riders = deferred.splice(0);
      for (const rider of riders) await rider.work(locked);
      try {
        return await work(locked);
      } catch (error) {
        // They are rolled back too, through no fault of theirs.
        deferred.unshift(...riders);
        throw error;
      }
    }, options);

  function add(rider: (typeof deferred)[number]): void {
    deferred.push(rider);
    timer ??= setTimeout(() => write(() => {}, { synced: false }).catch(onError), FLUSH_AFTER_MS);
  }

  return {
    write,
    defer: (work) => add({ work }),
    emit(given) {
      const last = deferred.at(-1)?.event;
      if (last?.type === "text.delta" && given.type === "text.delta" && last.message_id === given.message_id) {
        last.text += given.text;
        return;
      }
      const event = { ...given };
      add({ event, work: (locked) => locked.emit(event) });
    },
  };
}
