import { expect, test } from "vitest";
import { pickCommandEnvironment, pickProviderEnvironment } from "../../src/domain/environment.js";

const worker = {
  PATH: "/stack",
  HOME: "/home/w",
  VIRTUAL_ENV: "/v",
  ANTHROPIC_API_KEY: "workers-key",
  HOLDFAST_MODEL: "anthropic:w",
  HOLDFAST_TOKEN: "t",
};

test("a caller's address never gets the worker's key", () => {
  expect(pickProviderEnvironment({ ANTHROPIC_BASE_URL: "http://caller" }, worker)).toEqual({
    ANTHROPIC_BASE_URL: "http://caller",
  });
});

test("a caller that sends no key uses the worker's, with its own choice of model", () => {
  expect(pickProviderEnvironment({ HOLDFAST_MODEL: "anthropic:c" }, worker)).toEqual({
    ANTHROPIC_API_KEY: "workers-key",
    HOLDFAST_MODEL: "anthropic:c",
  });
});

test("commands get the launching shell's variables, and no key or token", () => {
  expect(pickCommandEnvironment({ PATH: "/mine", OPENAI_API_KEY: "k" }, worker)).toEqual({
    PATH: "/mine",
    HOME: "/home/w",
  });
  expect(pickCommandEnvironment({}, worker)).toEqual({ PATH: "/stack", HOME: "/home/w", VIRTUAL_ENV: "/v" });
});

test("a proxy goes with the key, so a caller's never carries the worker's", () => {
  const proxy = { HTTPS_PROXY: "http://caller" };
  expect(pickProviderEnvironment(proxy, worker)).not.toHaveProperty("HTTPS_PROXY");
  expect(pickProviderEnvironment({ ...proxy, OPENAI_API_KEY: "k" }, worker)).toEqual({ ...proxy, OPENAI_API_KEY: "k" });
});
