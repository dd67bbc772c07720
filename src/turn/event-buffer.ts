import type { EngineEvent } from "../domain/events.js";
import type { FencedWrite } from "../store/lease.js";

const FLUSH_AFTER_MS = 25;

export interface EventBuffer {
  emit(event: EngineEvent): void;
  /** Writes what is buffered ahead of the work, so that events keep their order. */
  write: FencedWrite;
}

/** Gathers an engine's events, so that a token of text does not cost a transaction. */
export function createEventBuffer(fenced: FencedWrite, onError: (error: unknown) => void): EventBuffer {
  const buffered: EngineEvent[] = [];
  let timer: NodeJS.Timeout | undefined;

  const write: FencedWrite = (work, options) =>
    fenced((locked) => {
      clearTimeout(timer);
      timer = undefined;
      for (const event of buffered.splice(0)) locked.emit(event);
      return work(locked);
    }, options);

  return {
    write,
    emit(event) {
      const last = buffered.at(-1);
      if (last?.type === "text.delta" && event.type === "text.delta" && last.message_id === event.message_id)
        last.text += event.text;
      else buffered.push({ ...event });
      timer ??= setTimeout(() => write(() => {}, { synced: false }).catch(onError), FLUSH_AFTER_MS);
    },
  };
}
