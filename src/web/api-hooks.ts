// Hooks that call the API.
import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import { ERROR_STATUS, type Failure, toFailure } from "../domain/errors.js";

const RETRY_MS = 2000;

export interface QueryResult<Value> {
  /** The latest that could be read. It stays through later reads and failures. */
  value?: Value;
  error?: Failure;
  reload(): void;
}

interface QueryOptions<Value> {
  everyMs?: number;
  whileHidden?: boolean;
  /** Ends the polling, at a value that can no longer change. */
  until?(value: Value): boolean;
}

/** Reads now, when `inputs` change, when the tab comes back, and every `everyMs`. An older read never wins. */
export function useQuery<Value>(
  read: () => Promise<Value>,
  inputs: unknown[],
  { everyMs, whileHidden = false, until }: QueryOptions<Value> = {},
): QueryResult<Value> {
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
        (error: unknown) => ({ error: toFailure(error) }),
      );
      isReading = false;
      if (isStopped) return;
      setState(({ value }) => ({ value, ...result }));
      if (isStale) return run();
      if (!result.error && until?.(result.value as Value)) return;
      const waitMs = result.error && ERROR_STATUS[result.error.code] === 503 ? (everyMs ?? RETRY_MS) : everyMs;
      if (waitMs !== undefined) timer = setTimeout(runIfVisible, waitMs);
    }
    const runIfVisible = (): void => void ((whileHidden || !document.hidden) && run());
    again.current = run;
    void run();
    document.addEventListener("visibilitychange", runIfVisible);
    return () => {
      isStopped = true;
      again.current = () => {};
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", runIfVisible);
    };
  }, inputs);

  return { ...state, reload: useCallback(() => again.current(), []) };
}

/** Does one thing at a time, and keeps why it failed. */
export function useMutation() {
  const [state, setState] = useState<{ isBusy: boolean; error?: Failure }>({ isBusy: false });
  const isBusy = useRef(false);
  async function mutate(work: () => Promise<unknown>): Promise<void> {
    if (isBusy.current) return;
    isBusy.current = true;
    setState({ isBusy: true });
    const error = await work().then(() => undefined, toFailure);
    isBusy.current = false;
    setState({ isBusy: false, error });
  }
  return { ...state, mutate };
}
