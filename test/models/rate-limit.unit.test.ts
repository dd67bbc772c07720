import { expect, test } from "vitest";
import { findRateLimitWait } from "../../src/models/rate-limit.js";

const NOW = Date.UTC(2026, 0, 1);
const FIVE_HOURS = 5 * 3_600_000;
const LIFTS = NOW + FIVE_HOURS;

const anthropic = (name: string, remaining: string, reset: string) => ({
  [`anthropic-ratelimit-${name}-remaining`]: remaining,
  [`anthropic-ratelimit-${name}-reset`]: reset,
});
const openai = (name: string, remaining: string, reset: string) => ({
  [`x-ratelimit-remaining-${name}`]: remaining,
  [`x-ratelimit-reset-${name}`]: reset,
});
const unified = (status: string) => ({
  "anthropic-ratelimit-unified-status": status,
  "anthropic-ratelimit-unified-reset": String(LIFTS / 1000),
});
const openRouter = { "X-RateLimit-Remaining": "0", "X-RateLimit-Reset": String(LIFTS) };

test.each([
  [{ ...anthropic("requests", "0", "2026-01-01T05:00:00Z"), ...anthropic("tokens", "9", "2026-01-02T00:00:00Z") }, {}],
  [unified("rejected"), {}],
  [{ ...openai("requests", "0", "4h59m60s"), ...openai("tokens", "0", "6m0s") }, {}],
  [openai("tokens-day", "0", "18000.0"), {}],
  [openai("requests", "0", "24h0m0s"), { error: { message: "Limit reached. Please try again in 4h59m60.0s." } }],
  [{}, { error: { metadata: { headers: openRouter } } }],
  [{}, [{ error: { details: [{ retryDelay: "18000s" }] } }]],
  [{}, { error: { type: "usage_limit_reached", resets_in_seconds: 18_000 } }],
])("%j with %j lifts in five hours", (headers, body) => {
  expect(findRateLimitWait(headers, JSON.stringify(body), NOW)).toBe(FIVE_HOURS);
});

test.each([
  [unified("allowed"), ""],
  [openai("requests", "59", "24h0m0s"), ""],
  [openai("requests", "0", "soon"), ""],
  [{}, "Try again in 5months"],
])("%j with %j names no time", (headers, body) => {
  expect(findRateLimitWait(headers, body, NOW)).toBeUndefined();
});
