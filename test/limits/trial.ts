// The two ways in which an input meets its limit, and the means to make inputs of a given size.
import { once } from "node:events";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { expect } from "vitest";
import type { LIMITS } from "../../src/domain/limits.js";

type Limits = typeof LIMITS;
export type LimitName = { [Group in keyof Limits]: `${Group}.${keyof Limits[Group] & string}` }[keyof Limits];

export type Trial = (limit: number) => Promise<void>;
export type Trials = Partial<Record<LimitName, Trial>>;

interface Sizes {
  /** How far from the limit the nearest sizes are, where the input's frame counts too. Default: at it, and one over. */
  margin?: number;
  /** How many times the limit is far above. Default 10. */
  far?: number;
}

/** `attempt` must take an input that is just within the limit, and throw `refusal` just above it and far above. */
export const refused =
  (refusal: string | RegExp, attempt: (size: number) => unknown, { margin = 0, far = 10 }: Sizes = {}): Trial =>
  async (limit) => {
    await attempt(limit - margin);
    for (const size of [limit + (margin || 1), limit * far]) {
      await expect(async () => void (await attempt(size)), `at ${size}`).rejects.toThrow(refusal);
    }
  };

/** `attempt` returns how much of its input was kept: all that is within the limit, and far above about the limit. */
export const cut =
  (attempt: (size: number) => number | Promise<number>, { margin = 0, far = 10 }: Sizes = {}): Trial =>
  async (limit) => {
    expect(await attempt(limit - margin)).toBe(limit - margin);
    const kept = await attempt(limit * far);
    expect(kept).toBeLessThanOrEqual(limit);
    expect(kept).toBeGreaterThanOrEqual(limit - margin);
  };

/** Text of a letter that nothing around it has, so that `countFiller` finds what is left of it. */
export const filler = (length: number): string => "Q".repeat(length);
export const countFiller = (text: string): number => text.length - text.replace(/Q+/g, "").length;

export const countMatches = (text: string, pattern: RegExp): number => text.match(pattern)?.length ?? 0;

export const times = <Item>(length: number, make: (index: number) => Item): Item[] =>
  Array.from({ length }, (_, index) => make(index));

export const keyed = <Item>(length: number, value: Item, name = (index: number) => `k${index}`) =>
  Object.fromEntries(times(length, (index) => [name(index), value]));

export const nest = <Value>(levels: number, inner: Value, wrap: (value: Value) => Value): Value =>
  times(levels, () => wrap).reduce((value, each) => each(value), inner);

/** What `make` gives, padded so that its JSON has this length. */
export const sized = <Value>(length: number, make: (padding: string) => Value): Value =>
  make(filler(length - JSON.stringify(make("")).length));

/** For an outcome that is reported and not thrown. */
export function throwIf(cause: unknown): void {
  if (cause) throw new Error(String(cause));
}

/**
 * Posts JSON, padded to a size, and throws a refusal's status and text. A body over the limit is only announced:
 * the server hangs up on one, which a client that is still sending may see before the answer.
 */
export const refusedBody =
  (refusal: RegExp, { url, token, json }: { url: string; token: string; json: object }): Trial =>
  (limit) =>
    refused(refusal, async (size) => {
      const types = { "content-type": "application/json", accept: "application/json, text/event-stream" };
      const headers = { ...types, authorization: `Bearer ${token}`, "content-length": size };
      const sending = request(url, { method: "POST", agent: false, headers }).on("error", () => {});
      sending.write(JSON.stringify(json).padEnd(size > limit ? 0 : size));
      const [response] = await once(sending, "response");
      const reply = await text(response);
      sending.destroy();
      throwIf(response.statusCode >= 300 && `${response.statusCode} ${reply}`);
    })(limit);
