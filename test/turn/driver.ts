import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { type HermeticOptions, startHermeticDriver } from "../../src/testing/index.js";
import { afterThisTest } from "../support/cleanup.js";

export const sh = (command: string) => ({ name: "execute", args: { command } });
export const ALLOW_ALL = { policy: { default: "allow" } } as const;

/** A hermetic driver that closes with the test, and fails it if the provider would have refused a request. */
export async function drive(options: HermeticOptions) {
  const driver = await startHermeticDriver(options);
  afterThisTest(async () => {
    await driver.close();
    expect(driver.model.refusals).toEqual([]);
  });
  const read = (path: string) => {
    const file = join(driver.workspace, path);
    return existsSync(file) ? readFileSync(file, "utf8") : undefined;
  };
  /** Answers the open offers in order, then runs the next turn in a new "process". */
  async function answer(execution, ...decisions) {
    expect(execution.pending_approvals).toHaveLength(decisions.length);
    for (const [index, decision] of decisions.entries())
      await driver.decide(execution.pending_approvals[index], decision);
    await driver.restart();
    return driver.turn(execution.id);
  }
  const lastResults = () => driver.model.requests.at(-1)?.results.map(({ text }) => text) ?? [];
  return Object.assign(driver, { read, answer, lastResults });
}

export const statuses = (execution) => execution.tool_calls.map(({ status }) => status);
