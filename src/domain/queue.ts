export interface Queue {
  /** Starts the work once all that was added to its lane before has settled. A failure is only its caller's. */
  add<Result>(work: () => Promise<Result>, lane?: string): Promise<Result>;
  /** Resolves once all that has been added so far has settled. */
  idle(): Promise<void>;
}

export function createQueue(): Queue {
  const lasts = new Map<string, Promise<void>>();
  return {
    add(work, lane = "") {
      const done = (lasts.get(lane) ?? Promise.resolve()).then(work);
      const leave = (): void => void (lasts.get(lane) === last && lasts.delete(lane));
      const last: Promise<void> = done.then(leave, leave);
      lasts.set(lane, last);
      return done;
    },
    idle: async () => void (await Promise.all(lasts.values())),
  };
}
