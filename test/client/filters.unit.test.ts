import { expect, test, vi } from "vitest";
import { phaseSchema } from "../../src/api/executions.js";
import { RUN_STATES, toExecutionFilter } from "../../src/client/filters.js";
import { formatRepository } from "../../src/client/format.js";
import { afterThisTest } from "../support/cleanup.js";

test("each phase is in exactly one state", () => {
  expect(Object.values(RUN_STATES).flat().sort()).toEqual(phaseSchema.options.toSorted());
});

test("a day is the person's own, from midnight to midnight, even when the clocks change", () => {
  vi.stubEnv("TZ", "Europe/Berlin");
  afterThisTest(() => void vi.unstubAllEnvs());
  expect(toExecutionFilter({ since: "2030-03-31", until: "2030-03-31" })).toMatchObject({
    since: "2030-03-30T23:00:00.000Z",
    before: "2030-03-31T22:00:00.000Z",
  });
});

test.each(["2030-02-30", "2030-13-01", "2030-1-1", "yesterday", "2030-01-01T09:00"])("%s is not a date", (since) => {
  expect(() => toExecutionFilter({ since })).toThrow(/not a date/);
});

test.each([
  ["https://git.example.com/acme/shop.git", "acme/shop"],
  ["git@git.example.com:acme/shop.git", "acme/shop"],
  ["ssh://git.example.com:2222/group/acme/shop/", "acme/shop"],
  ["/home/me/code/shop", "shop"],
  ["file:///srv/git/shop.git", "shop"],
  [null, "A new workspace"],
])("the repository %s goes by %s", (repository, name) => {
  expect(formatRepository({ repository, branch: null })).toBe(name);
});
