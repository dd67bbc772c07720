import { expect, test } from "vitest";
import { formatModelId, resolveModel } from "../../src/models/spec.js";

const keys = { ANTHROPIC_API_KEY: "a", OPENAI_API_KEY: "o" };
const local = { OPENAI_BASE_URL: "http://localhost:11434/v1" };

test.each([
  [{ requested: "openai:a", providers: { ...keys, HOLDFAST_MODEL: "openai:b" }, fallback: "openai:c" }, "openai:a"],
  [{ providers: { ...keys, HOLDFAST_MODEL: "openai:b" }, fallback: "openai:c" }, "openai:b"],
  [{ providers: keys, fallback: "openai:c" }, "openai:c"],
  [{ providers: keys }, "anthropic:claude-sonnet-5-5"],
  [{ providers: { ANTHROPIC_API_KEY: " ", OPENAI_API_KEY: "o\r" } }, "openai:gpt-6.1-sol"],
  [{ requested: " OpenAI:Qwen3:32b\r", providers: local }, "openai:Qwen3:32b"],
  [{ requested: "openai:a", providers: {}, proxied: true }, "openai:a"],
])("%j chooses %s", (choice, id) => {
  expect(formatModelId(resolveModel(choice))).toBe(id);
});

test.each([
  [{ providers: {} }, "missing_key", "set ANTHROPIC_API_KEY or OPENAI_API_KEY"],
  [{ providers: local }, "missing_key", "--model openai:<name>"],
  [{ requested: "anthropic:a", providers: { OPENAI_API_KEY: "o" } }, "missing_key", "set ANTHROPIC_API_KEY"],
  [{ requested: "google:a", providers: keys }, "unknown_provider", "one of anthropic, openai, openrouter, gemini,"],
  [{ requested: "gpt-4.1", providers: keys }, "unknown_provider", "names no provider"],
  [{ requested: "openai:", providers: keys }, "unknown_provider", "has no name"],
  [{ providers: { ANTHROPIC_API_KEY: "sk-…" } }, "invalid_config", "ANTHROPIC_API_KEY holds a character"],
  [{ providers: { ...keys, ANTHROPIC_BASE_URL: "localhost:80" } }, "invalid_config", "ANTHROPIC_BASE_URL is not"],
])("%j is refused as %s, with what to do", (choice, code, advice) => {
  expect(() => resolveModel(choice)).toThrow(
    expect.objectContaining({ code, message: expect.stringContaining(advice) }),
  );
});
