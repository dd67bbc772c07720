import { expect, test } from "vitest";
import { backoffMs } from "../../src/domain/execution.js";

test("the first recoveries follow at once, and later ones back off up to a minute", () => {
  expect([0, 1, 2, 3, 4, 5, 7, 50].map(backoffMs)).toEqual([0, 0, 0, 1000, 2000, 4000, 16_000, 60_000]);
});
