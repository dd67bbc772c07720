import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { engineDirectory } from "../../../src/config/home.js";
import { checkpointFilePath } from "../../../src/harness/deep-agent/checkpoints/file.js";
import { createDeepAgentAdapter } from "../../../src/harness/deep-agent/index.js";
import { startHermeticDriver } from "../../../src/testing/hermetic-driver.js";

/** A hermetic driver whose test fails if a provider would have refused any request. */
export async function start(options) {
  const driver = await startHermeticDriver(options);
  onTestFinished(async () => {
    await driver.close();
    expect(driver.model.refusals).toEqual([]);
  });
  return driver;
}

/** The deep agent, on turns of which `change` may replace any member. */
export const withTurn = (change) => () => {
  const adapter = createDeepAgentAdapter();
  const runTurn = (turn) => adapter.runTurn(Object.setPrototypeOf(change(turn), turn));
  return { harness: "deep-agent", adapter: { ...adapter, runTurn } };
};

export const execute = (command, more = {}) => ({ name: "execute", args: { command }, ...more });
export const read = (file_path) => ({ name: "read_file", args: { file_path } });
export const task = (description, subagent_type = "general-purpose") => ({
  name: "task",
  args: { description, subagent_type },
});

export const ALLOW_ALL = { policy: { default: "allow" } };

/** The lines that commands have appended to `log`. */
export function logOf({ workspace }) {
  const path = join(workspace, "log");
  return existsSync(path) ? readFileSync(path, "utf8").trim().split("\n") : [];
}

export const lastRequestOf = ({ model }) => model.requests.at(-1);
export const textsOf = ({ messages }) => messages.map(({ text }) => text);
export const checkpointFileOf = ({ home }, { session_id }) => checkpointFilePath(engineDirectory(home, session_id));

export async function eventsOf({ executions }, { id }, type) {
  return (await executions.events(id)).filter((event) => event.type === type);
}
