import { setTimeout as sleep } from "node:timers/promises";

type Truthy<Value> = Exclude<Value, false | null | undefined>;

/** Polls until `probe` gives something truthy, and returns that. A probe that throws is tried again. */
export async function waitFor<Value>(
  what: string,
  probe: () => Value | Promise<Value>,
  { timeoutMs = 90_000, intervalMs = 50 } = {},
): Promise<Truthy<Value>> {
  const deadline = performance.now() + timeoutMs;
  for (; ; await sleep(intervalMs)) {
    let cause: unknown;
    try {
      const value = await probe();
      if (value) return value as Truthy<Value>;
    } catch (error) {
      if (error instanceof Hopeless) throw error;
      cause = error;
    }
    if (performance.now() > deadline) throw new Error(`Waited ${timeoutMs} ms in vain for ${what}.`, { cause });
  }
}

/** Thrown by a probe that sees that its condition can never hold, to fail at once. */
export class Hopeless extends Error {}
