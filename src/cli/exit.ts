export const EXIT = {
  completed: 0,
  failed: 1,
  usage: 2,
  /** A person has to decide, and there is no terminal to ask in. */
  waiting: 3,
  cancelled: 130,
} as const;

/** Aborts once the command is told to stop, however often, so that it can clear up in place of dying. */
export function stopSignal(): AbortSignal {
  const stop = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => stop.abort());
  return stop.signal;
}
