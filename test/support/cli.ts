import { distPath } from "../../src/config/dist.js";
import { type Finished, type SpawnOptions, startProcess, type TestProcess } from "./process.js";

/** Starts the built `holdfast`. Give it a `HOLDFAST_HOME`, unless the command needs none. */
export function startCli(args: string[], options: SpawnOptions = {}): TestProcess {
  // A test that forgets its home fails here instead of using the developer's own.
  const env = { HOLDFAST_HOME: "/dev/null/no-home", ...options.env };
  return startProcess(process.execPath, [distPath("cli.js"), ...args], { ...options, env });
}

export const runCli = (args: string[], options?: SpawnOptions): Promise<Finished> => startCli(args, options).finished;
