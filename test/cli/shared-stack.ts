import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { afterThisTest, startTestStack, type TestStack, tempDir, waitFor } from "../support/index.js";
import { holdfast, startInTerminal } from "./pseudo-terminal.js";

/** A reply that calls the shell once for each command. */
export const shell = (...commands: string[]) => ({
  calls: commands.map((command) => ({ name: "execute", args: { command } })),
});

/** The last reply of a script: it repeats what the model was told, so that a test can read that off the result. */
export const report = ({ results }) => `Told: ${results.map(({ text }) => text).join(" | ")}`;

/** One stack for a whole test file. Each scene has its own task, script and workspace, and leaves nothing open. */
export function shareStack() {
  const scripts = new Map();
  let stack: TestStack;
  beforeAll(async () => {
    stack = await startTestStack({
      homeFiles: { preset: "ask" },
      script: (request) => {
        const reply = scripts.get(/task-\d+/.exec(request.task)?.[0])[request.step];
        return typeof reply === "function" ? reply(request) : reply;
      },
    });
  });
  afterAll(() => stack.close());

  return function scene(script, files = {}) {
    const task = `task-${scripts.size}`;
    const cwd = tempDir(files);
    scripts.set(task, script);
    afterThisTest(() => stack.cancelAll());
    const latest = () =>
      waitFor("the execution", async () =>
        (await stack.client.executions.list()).items.find(({ title }) => title.includes(task)),
      );
    const inShell = (line: string, { env, ...size } = {}) =>
      startInTerminal(line, { cwd, env: { ...stack.env, ...env }, ...size });
    return {
      ...{ stack, task, cwd, latest, inShell },
      cli: (args: string[], options = {}) => stack.cli(args, { cwd, ...options }),
      inTerminal: (args: string[], options = {}) => inShell(`exec ${holdfast(...args)}`, options),
      submit: (request = {}) => stack.submit(task, { workspace: { path: cwd }, ...request }),
      offers: async () => stack.waitForApprovals((await latest()).id),
      read: (name: string) => (existsSync(join(cwd, name)) ? readFileSync(join(cwd, name), "utf8") : undefined),
    };
  };
}
