import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { BUILT_IN_PROVIDERS } from "../../src/domain/providers.js";
import { computeCost, loadPrices } from "../../src/models/prices.js";
import { parseModel } from "../../src/models/spec.js";
import { tempDir } from "../support/temp-dir.js";

const tokens = { inputTokens: 100_000, cacheReadTokens: 50_000, cacheWriteTokens: 30_000, outputTokens: 1000 };

async function pricesFrom(text) {
  const home = await tempDir();
  if (text !== undefined) writeFileSync(join(home, "prices.yaml"), text);
  return loadPrices(home);
}

test("cache reads and writes have prices of their own", async () => {
  const expected = (20_000 * 3 + 50_000 * 0.3 + 30_000 * 3.75 + 1000 * 15) / 1e6;
  expect(
    computeCost(await pricesFrom(undefined), parseModel("anthropic:claude-sonnet-4-5-20250929"), tokens),
  ).toBeCloseTo(expected, 9);
});

test.each(Object.entries(BUILT_IN_PROVIDERS).filter(([, { defaultModel }]) => defaultModel))(
  "the default model of %s has a price",
  async (provider, { defaultModel }) => {
    expect(computeCost(await pricesFrom(undefined), { provider, name: defaultModel }, tokens)).toBeGreaterThan(0);
  },
);

test("a model that no list knows has no cost", async () => {
  expect(computeCost(await pricesFrom("{}"), parseModel("openai:home-made"), tokens)).toBeUndefined();
});

test("the user's list adds models and outranks the built-in one, however it was saved", async () => {
  const lines = [
    "\ufeffmodels:",
    "  OpenAI:Home-Made:8b: { input: 1, output: 10, cache_read: 0 }",
    "  openai:gpt-4.1: { input: 0, output: 0 }",
  ];
  const prices = await pricesFrom(lines.join("\r\n"));
  expect(computeCost(prices, parseModel("openai:home-made:8b"), tokens)).toBeCloseTo(0.06, 9);
  expect(computeCost(prices, parseModel("openai:gpt-4.1"), tokens)).toBe(0);
});

test.each([
  ["models:\n  openai:a: { input: -1, output: 1 }", /prices\.yaml:2:\d+: .*input/],
  ["models:\n  gpt-4.1: { input: 1, output: 1 }", /prices\.yaml:2:\d+: .*<provider>:<name>/],
])("a faulty list is refused with its line: %j", async (text, message) => {
  await expect(pricesFrom(text)).rejects.toMatchObject({
    code: "invalid_config",
    message: expect.stringMatching(message),
  });
});
