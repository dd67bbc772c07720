import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { cp } from "node:fs/promises";
import { devNull, tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { promisify } from "node:util";
import { type Client, createClient } from "../../client/index.js";
import { packagePath } from "../../config/dist.js";
import { type Environment, pickLaunchEnvironment } from "../../domain/environment.js";
import { HoldfastError, systemErrorCode } from "../../domain/errors.js";
import { hasEnded } from "../../domain/execution.js";
import { startStack } from "../../local/connect.js";
import { stopStack } from "../../local/stack.js";
import { startScriptedModel } from "../../testing/scripted-model/server.js";
import { EXIT, stopSignal } from "../exit.js";
import { follow } from "../live/follow.js";
import { hasTerminal, print } from "../terminal/print.js";
import { style } from "../terminal/style.js";
import { demoReply, TASK } from "./script.js";

const READING_PACE_MS = 30;
const CANCEL_TIMEOUT_MS = 15_000;
const TEST_TIMEOUT_MS = 60_000;
const OWN_SETTING = /^(HOLDFAST|TEMPORAL|ANTHROPIC|OPENAI|CURSOR)_/;

/** Has an agent fix a bug on a stack of its own, removes all of it, and resolves to the exit status. */
export async function runDemo(shell: Environment): Promise<number> {
  const signal = stopSignal();
  const root = mkdtempSync(join(tmpdir(), "holdfast-demo-"));
  const removeRoot = (): void => rmSync(root, { recursive: true, force: true, maxRetries: 5 });
  // A closed pipe or terminal ends this process at once. A stack whose home is gone stops by itself.
  process.on("exit", removeRoot);

  const environment = demoEnvironment(shell, join(root, "home"));
  try {
    return await runAgent(environment, join(root, "split-bill"), signal);
  } catch (error) {
    if (signal.aborted) return EXIT.cancelled;
    throw error;
  } finally {
    await stopStack(environment);
    removeRoot();
    process.off("exit", removeRoot);
  }
}

/** The user's shell without anything that would lead to their own stack, database or model. */
function demoEnvironment(shell: Environment, home: string): Environment {
  const kept = Object.entries(shell).filter(([name]) => name === "HOLDFAST_TEMPORAL_CLI" || !OWN_SETTING.test(name));
  return {
    ...Object.fromEntries(kept),
    HOLDFAST_HOME: home,
    // The agent runs `node --test`, and this is the one Node known to be new enough.
    PATH: [dirname(process.execPath), shell.PATH].filter(Boolean).join(delimiter),
  };
}

function introduce(attended: boolean): void {
  print(style.bold("Holdfast demo"));
  print("An agent fixes a failing test in a temporary copy of a small project.");
  print("Only the model is scripted. Temporal, the worker and the commands are real.");
  print(
    attended
      ? "Each shell command waits for your answer."
      : "There is no terminal to ask in, so the demo approves its own commands.",
  );
  print();
}

async function runAgent(environment: Environment, projectDir: string, signal: AbortSignal): Promise<number> {
  const attended = hasTerminal();
  introduce(attended);
  await copyProject(projectDir, environment);
  signal.throwIfAborted();
  print(style.dim("Starting Temporal, the control plane and a worker…"));
  const client = createClient(await startStack(environment, { onProgress: (line) => print(style.dim(line)) }));
  signal.throwIfAborted();

  const usage = { inputTokens: 0, outputTokens: 0 };
  const paceMs = attended ? READING_PACE_MS : 0;
  const model = await startScriptedModel((request) => ({ ...demoReply(request), usage, paceMs }));
  try {
    const { id } = await client.executions.create({
      message: TASK,
      workspace: { path: projectDir },
      environment: pickLaunchEnvironment({ ...environment, ...model.environment() }),
    });
    const status = await follow(client, id, {
      approveAutomatically: !attended,
      epilogue: false,
      detachable: false,
      signal,
    });
    if (await cancelIfOpen(client, id)) return status || EXIT.cancelled;
    return status === EXIT.completed ? await conclude(projectDir, attended) : status;
  } finally {
    await model.close();
  }
}

/** Commands outlive a stack, so one that is running has to be cancelled first. */
async function cancelIfOpen(client: Client, id: string): Promise<boolean> {
  const { phase } = await client.executions.get(id);
  if (hasEnded(phase)) return false;
  print(style.dim("Stopping the demo…"));
  await client.executions.cancel(id);
  for await (const { type } of client.executions.events(id, { signal: AbortSignal.timeout(CANCEL_TIMEOUT_MS) })) {
    if (type === "execution.ended") break;
  }
  return true;
}

async function conclude(projectDir: string, attended: boolean): Promise<number> {
  print();
  // A person has seen the tests run, or has said that they must not.
  if (!attended) {
    const passed = await testsPass(projectDir);
    print(`The demo ran the project's tests itself: they ${passed ? "pass" : "fail"}.`);
    if (!passed) return EXIT.failed;
  }
  print("For your own code, set ANTHROPIC_API_KEY or OPENAI_API_KEY, then:");
  print(`  ${style.bold('holdfast run "your task"')}   ${style.dim('(from a clone: npm start -- run "your task")')}`);
  return EXIT.completed;
}

const runProgram = promisify(execFile);

/** Copies the demo's project into `directory` and commits it there. */
export async function copyProject(directory: string, { PATH }: Environment): Promise<void> {
  await cp(packagePath("examples/demo-repo"), directory, { recursive: true });
  // The user's own hooks and signing key have no part in this commit.
  const options = { cwd: directory, env: { PATH, GIT_CONFIG_GLOBAL: devNull, GIT_CONFIG_NOSYSTEM: "1" } };
  const identity = ["-c", "user.name=Holdfast demo", "-c", "user.email=demo@holdfast.invalid"];
  await runProgram("git", ["init", "--quiet"], options).catch((error: unknown) => {
    if (systemErrorCode(error) !== "ENOENT") throw error;
    throw new HoldfastError("git_missing", "Holdfast needs git, which is not on PATH; install it and try again.");
  });
  await runProgram("git", ["add", "--all"], options);
  await runProgram("git", [...identity, "commit", "--quiet", "--message", "Split a bill"], options);
}

export function testsPass(directory: string): Promise<boolean> {
  return runProgram(process.execPath, ["--test"], { cwd: directory, env: {}, timeout: TEST_TIMEOUT_MS }).then(
    () => true,
    () => false,
  );
}
