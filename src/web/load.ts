// The two ways in which the page uses the API: reading something, and doing something.
import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import { ERROR_STATUS, type Failure, failureOf } from "../domain/errors.js";

const RETRY_MS = 2000;

export interface Loaded<Value> {
  /** The latest that could be read. It stays through later reads and failures. */
  value?: Value;
  error?: Failure;
  reload(): void;
}

/** Reads now, when `inputs` change, when the tab comes back, and every `everyMs`. An older read never wins. */
export function useLoad<Value>(
  read: () => Promise<Value>,
  inputs: unknown[],
  { everyMs, whileHidden = false }: { everyMs?: number; whileHidden?: boolean } = {},
): Loaded<Value> {
  const [state, setState] = useState<{ value?: Value; error?: Failure }>({});
  const again = useRef(() => {});

  useEffect(() => {
    let timer: number | undefined;
    let [isStopped, isReading, isStale] = [false, false, false];
    async function run(): Promise<void> {
      clearTimeout(timer);
      isStale = isReading;
      if (isReading) return;
      isReading = true;
      const result: typeof state = await read().then(
        (value) => ({ value }),
        (error: unknown) => ({ error: failureOf(error) }),
      );
      isReading = false;
      if (isStopped) return;
      setState(({ value }) => ({ value, ...result }));
      if (isStale) return run();
      const waitMs = result.error && ERROR_STATUS[result.error.code] === 503 ? (everyMs ?? RETRY_MS) : everyMs;
      if (waitMs !== undefined) timer = setTimeout(runIfWatched, waitMs);
    }
    const runIfWatched = (): void => void ((whileHidden || !document.hidden) && run());
    again.current = run;
    void run();
    document.addEventListener("visibilitychange", runIfWatched);
    return () => {
      isStopped = true;
      again.current = () => {};
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", runIfWatched);
    };
  }, inputs);

  return { ...state, reload: useCallback(() => again.current(), []) };
}

/** Does one thing at a time, and keeps why it failed. */
export function useAct() {
  const [state, setState] = useState<{ isBusy: boolean; error?: Failure }>({ isBusy: false });
  const isBusy = useRef(false);
  async function act(work: () => Promise<unknown>): Promise<void> {
    if (isBusy.current) return;
    isBusy.current = true;
    setState({ isBusy: true });
    const error = await work().then(() => undefined, failureOf);
    isBusy.current = false;
    setState({ isBusy: false, error });
  }
  return { ...state, act };
}
