export const addMs = (time: string, ms: number): string => new Date(Date.parse(time) + ms).toISOString();
export const msBetween = (earlier: string, later: string): number => Date.parse(later) - Date.parse(earlier);

/** Settles as `work` does, or rejects after `ms`. */
export function withTimeout<Value>(ms: number, work: Promise<Value>): Promise<Value> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`it took more than ${ms / 1000} s`)), ms);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** Waits for `work` to settle, but only for so long. Never rejects. */
export const waitAtMost = (ms: number, work: Promise<unknown>): Promise<void> =>
  withTimeout(ms, work).then(
    () => {},
    () => {},
  );
