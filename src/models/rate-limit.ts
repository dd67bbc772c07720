// When a rate limit lifts, for the providers that send no Retry-After.
import type { IncomingHttpHeaders } from "node:http";
import { z } from "zod";
import { tryParseJson } from "../domain/json.js";

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
/** As Go prints one: `1h2m3.5s`. */
const DURATION = /(?:\d{1,9}(?:\.\d{1,9})?(?:ms|s|m|h)){1,3}/;
/** OpenAI and Groq say it in words, Gemini in a `RetryInfo`, and gateways to ChatGPT plans in a field. */
const IN_BODY = new RegExp(
  `(?:try again in |"retryDelay": ?")(${DURATION.source})\\b|"resets_in_seconds": ?(\\d{1,9})`,
  "i",
);

/** OpenRouter puts its headers in the body. */
const bodySchema = z.object({
  error: z.object({ metadata: z.object({ headers: z.record(z.string(), z.unknown()) }) }),
});

/** The body comes first: a header says when the allowance is whole again, which can be long after one request fits. */
export function findRateLimitWait(headers: IncomingHttpHeaders, body: string, nowMs: number): number | undefined {
  const [, duration, seconds] = IN_BODY.exec(body) ?? [];
  const said = duration ?? seconds;
  if (said) return parseReset(said, nowMs);

  const all = { ...bodySchema.safeParse(tryParseJson(body)).data?.error.metadata.headers, ...headers };
  const values = new Map(Object.entries(all).map(([name, value]) => [name.toLowerCase(), String(value)]));
  const isUsedUp = (name: string): boolean =>
    name === "anthropic-ratelimit-unified-reset"
      ? values.get("anthropic-ratelimit-unified-status") === "rejected"
      : /ratelimit.*reset/.test(name) && values.get(name.replace("reset", "remaining")) === "0";
  const waits = [...values].flatMap(([name, value]) => (isUsedUp(name) ? (parseReset(value, nowMs) ?? []) : []));
  return waits.length > 0 ? Math.max(...waits) : undefined;
}

/** A duration, a date, or a number: seconds from now, or seconds or milliseconds since 1970. */
function parseReset(text: string, nowMs: number): number | undefined {
  let waitMs = Date.parse(text) - nowMs;
  if (/^\d+(\.\d+)?$/.test(text)) {
    const number = Number(text);
    waitMs = number < 1e9 ? number * 1000 : (number < 1e12 ? number * 1000 : number) - nowMs;
  } else if (DURATION.exec(text)?.[0] === text) {
    const parts = [...text.matchAll(/([\d.]+)(\D+)/g)];
    waitMs = parts.reduce((sum, [, count, unit = ""]) => sum + Number(count) * (UNIT_MS[unit] ?? 0), 0);
  }
  return Number.isFinite(waitMs) ? Math.max(0, Math.ceil(waitMs)) : undefined;
}
