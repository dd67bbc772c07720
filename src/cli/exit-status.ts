export const EXIT = {
  completed: 0,
  failed: 1,
  usage: 2,
  /** A person has to decide, and there is no terminal to ask in. */
  waiting: 3,
  cancelled: 130,
} as const;
