// Work inherits the signal that cancels it, so that no child process or long loop can be left without one.
import { AsyncLocalStorage } from "node:async_hooks";
import { setImmediate } from "node:timers/promises";

/** Every other session's step waits this long at each of its own awaits, so it is short. */
const SLICE_MS = 2;

const inherited = new AsyncLocalStorage<AbortSignal | undefined>();

export const currentSignal = (): AbortSignal | undefined => inherited.getStore();

/** The programs and paced loops of `work` end when `signal` aborts. Undefined shields them from the caller's cancel. */
export const withCancellation = <Result>(signal: AbortSignal | undefined, work: () => Result): Result =>
  inherited.run(signal, work);

/** As `withCancellation`, and rejects with the signal's reason if `work` is still not over `graceMs` after it. */
export function untilCancelled<Result>(signal: AbortSignal, graceMs: number, work: () => Promise<Result>) {
  return new Promise<Result>((resolve, reject) => {
    signal.throwIfAborted();
    let timer: NodeJS.Timeout | undefined;
    const giveUpSoon = (): void => {
      timer = setTimeout(() => reject(signal.reason), graceMs);
    };
    signal.addEventListener("abort", giveUpSoon);
    withCancellation(signal, work)
      .then(resolve, reject)
      .finally(() => {
        clearTimeout(timer);
        signal.removeEventListener("abort", giveUpSoon);
      });
  });
}

/** For synchronous work on each of many items: between them, the event loop turns and a cancel takes effect. */
export async function* paced<Item>(items: Iterable<Item>): AsyncGenerator<Item> {
  let sliceEnd = performance.now() + SLICE_MS;
  for (const item of items) {
    if (performance.now() > sliceEnd) {
      await setImmediate();
      currentSignal()?.throwIfAborted();
      sliceEnd = performance.now() + SLICE_MS;
    }
    yield item;
  }
}

/** A paced `map`. */
export async function mapPaced<Item, Result>(items: Iterable<Item>, map: (item: Item) => Result): Promise<Result[]> {
  const results: Result[] = [];
  for await (const item of paced(items)) results.push(map(item));
  return results;
}

/** A paced `filter`. */
export async function filterPaced<Item>(items: Iterable<Item>, keeps: (item: Item) => unknown): Promise<Item[]> {
  const kept: Item[] = [];
  for await (const item of paced(items)) if (keeps(item)) kept.push(item);
  return kept;
}
