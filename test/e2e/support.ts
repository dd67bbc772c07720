import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Client, Connection } from "@temporalio/client";
import { afterAll, beforeAll } from "vitest";
import { afterThisTest, startTemporal, type TestStack, type TestTemporal, waitFor } from "../support/index.js";

export const sh = (command: string) => ({ name: "execute", args: { command } });
export const ALLOW_ALL = { agent: { policy: { default: "allow" } } } as const;

/** Runs until the test lets it end, so that a fault always lands in its middle. */
export const UNTIL_RELEASED =
  "echo x >> log; echo begin; until [ -e ../release ]; do sleep 0.05; done; echo end; exit 7";

export const release = (stack: TestStack) => writeFileSync(join(stack.root, "release"), "");

export function read(stack: TestStack, path: string) {
  const file = join(stack.workspace, path);
  return existsSync(file) ? readFileSync(file, "utf8") : undefined;
}

/** Submits, approves the first approval, and waits until the command has written its line. */
export async function startApprovedCommand(stack: TestStack) {
  const execution = await stack.submit("Work");
  await stack.decide((await stack.waitForApprovals(execution.id))[0]);
  await waitFor("the command to start", () => read(stack, "log"));
  return execution;
}

export async function listEvents(stack: TestStack, executionId: string) {
  const events = [];
  for await (const event of stack.client.executions.events(executionId)) events.push(event);
  return events;
}

/** One Temporal server for the tests of a file that never stop it. */
export function sharedTemporal(): () => TestTemporal {
  let temporal: TestTemporal;
  beforeAll(async () => {
    temporal = await startTemporal();
  });
  afterAll(() => temporal.close());
  return () => temporal;
}

export async function temporalClient(address: string) {
  const connection = await Connection.connect({ address });
  afterThisTest(() => connection.close());
  return new Client({ connection });
}

/** A worker with this environment signals itself at the write that `arm` describes. */
export const TRIPWIRE_ENV = {
  NODE_OPTIONS: `--require ${JSON.stringify(fileURLToPath(new URL("fixtures/tripwire.cjs", import.meta.url)))}`,
};

export function arm(
  stack: TestStack,
  trip: { signal: "SIGKILL" | "SIGSTOP" } & ({ afterWrites: number } | { afterValue: string }),
) {
  const path = join(stack.home, "tripwire.json");
  writeFileSync(path, JSON.stringify(trip));
  return { hasTripped: () => !existsSync(path) };
}
