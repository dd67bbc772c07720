// Who is calling, and whether they call too often. A valid token is counted by itself and never with its address,
// which on loopback or behind a proxy it shares with everyone.
import { setTimeout as sleep } from "node:timers/promises";
import type { Context, MiddlewareHandler } from "hono";
import type { Control } from "../../control/control.js";
import { authenticate } from "../../control/tokens.js";
import { HoldfastError, toFailure } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { createRateLimit, RateLimitedError } from "./allowances.js";
import { type ApiEnv, tokenKey } from "./context.js";

/** Slows a client that ignores `Retry-After`, whose refusals would otherwise take a whole core. */
const REFUSAL_DELAY_MS = 250;

const addressKey = (c: Context<ApiEnv>): string => c.env.incoming.socket.remoteAddress ?? "";

export function createAdmission(control: Control, ownerTokens: string[]) {
  const { tokenPerSecond, tokenBurst, addressPerSecond, addressBurst, guessesPerSecond, guessBurst } = LIMITS.rates;
  const limits = {
    token: {
      take: createRateLimit(tokenPerSecond, tokenBurst),
      refusal: `This token has sent over ${tokenPerSecond} requests a second; wait and try again.`,
    },
    address: {
      take: createRateLimit(addressPerSecond, addressBurst),
      refusal: `This address has sent over ${addressPerSecond} requests a second without a token; wait and try again.`,
    },
    guess: {
      take: createRateLimit(guessesPerSecond, guessBurst),
      refusal: "This token is not valid, nor were many others from this address; check HOLDFAST_TOKEN.",
    },
  };
  const takeLogLine = createRateLimit(1 / 60, 1);

  async function count(c: Context<ApiEnv>, limit: keyof typeof limits, key: string): Promise<void> {
    const waitMs = limits[limit].take(key);
    if (waitMs === 0) return;
    if (takeLogLine(`${limit} ${key}`) === 0) c.var.log.warn({ limit, address: addressKey(c) }, "client.limited");
    await sleep(REFUSAL_DELAY_MS);
    throw new RateLimitedError(limits[limit].refusal, waitMs, limit === "guess" ? "too_many_guesses" : "rate_limited");
  }

  const withoutToken: MiddlewareHandler<ApiEnv> = async (c, next) => {
    await count(c, "address", addressKey(c));
    await next();
  };

  const withToken: MiddlewareHandler<ApiEnv> = async (c, next) => {
    const token = /^Bearer +(\S+)$/i.exec(c.req.header("authorization") ?? "")?.[1];
    if (!token) {
      await count(c, "address", addressKey(c));
      throw new HoldfastError("unauthorized", "No token came with the request; send Authorization: Bearer <token>.");
    }
    const caller = await authenticate(control, token, ownerTokens).catch(async (error: unknown) => {
      if (toFailure(error).code === "unauthorized") await count(c, "guess", addressKey(c));
      throw error;
    });
    c.set("caller", caller);
    c.set("log", c.var.log.child({ by: caller.name, org_id: caller.orgId }));
    await count(c, "token", tokenKey(c));
    await next();
  };

  return { withToken, withoutToken };
}
