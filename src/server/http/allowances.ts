// How much of the control plane one client may use. Each control plane counts for itself.
import { HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";

/** Nothing was done for a request that is refused with this, so it is safe to send again. */
export class RateLimitedError extends HoldfastError {
  constructor(
    message: string,
    readonly retryAfterMs = 1000,
    code: "rate_limited" | "too_many_guesses" = "rate_limited",
  ) {
    super(code, message);
  }
}

/**
 * A token bucket for each key, kept as the time at which it is full again.
 * The function takes one request, and returns 0, or how long to wait if the bucket is empty.
 */
export function createRateLimit(perSecond: number, burst: number, now = () => performance.now()) {
  const intervalMs = 1000 / perSecond;
  const fullAt = new Map<string, number>();
  return (key: string): number => {
    const time = now();
    const owedMs = Math.max(0, (fullAt.get(key) ?? time) - time);
    const waitMs = Math.max(0, owedMs - (burst - 1) * intervalMs);
    // A map keeps the order of insertion, so its first key is the one that has been quiet longest.
    fullAt.delete(key);
    fullAt.set(key, time + owedMs + (waitMs > 0 ? 0 : intervalMs));
    if (fullAt.size > LIMITS.rates.rememberedClients) fullAt.delete(fullAt.keys().next().value as string);
    return waitMs;
  };
}

export type Quota = ReturnType<typeof createQuota>;

/** Counts what each key holds of something, such as bytes or streams. */
export function createQuota(perKey: number, inAll = Number.POSITIVE_INFINITY) {
  const held = new Map<string, number>();
  let total = 0;
  function add(key: string, amount: number): void {
    const sum = (held.get(key) ?? 0) + amount;
    total += amount;
    if (sum > 0) held.set(key, sum);
    else held.delete(key);
  }
  return {
    /** Takes nothing, and returns false, if the amount does not fit. */
    take(key: string, amount: number): boolean {
      const fits = total + amount <= inAll && (held.get(key) ?? 0) + amount <= perKey;
      if (fits) add(key, amount);
      return fits;
    },
    release: (key: string, amount: number): void => add(key, -amount),
  };
}
