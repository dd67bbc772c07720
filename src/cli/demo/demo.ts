import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { createClient } from "../../client/index.js";
import { type Environment, pickLaunchEnvironment } from "../../domain/environment.js";
import { startStack } from "../../local/connect.js";
import { stopStack } from "../../local/stack.js";
import { EXIT, stopSignal } from "../exit.js";
import { wrap } from "../terminal/layout.js";
import { formatHint, hasTerminal, outputColumns, print } from "../terminal/print.js";
import { style } from "../terminal/style.js";
import { Presenter } from "./presenter.js";
import { createProject, testsPass } from "./project.js";
import { SCENES } from "./scenes.js";

/** Shorter than the default, so that nobody watches a dead worker for long. */
const HEARTBEAT_TIMEOUT_MS = 3000;
const OWN_SETTING = /^(HOLDFAST|TEMPORAL|ANTHROPIC|OPENAI|CURSOR)_/;

/** Plays the scenes on a stack of its own, removes all of it, and resolves to the exit status. */
export async function runDemo(shell: Environment): Promise<number> {
  const signal = stopSignal();
  const root = mkdtempSync(join(tmpdir(), "holdfast-demo-"));
  const removeRoot = (): void => rmSync(root, { recursive: true, force: true, maxRetries: 5 });
  // A closed pipe or terminal ends this process at once. A stack whose home is gone stops by itself.
  process.on("exit", removeRoot);

  const home = join(root, "home");
  const projectDir = join(root, "split-bill");
  const environment = demoEnvironment(shell, home);
  try {
    introduce();
    await createProject(projectDir, environment);
    signal.throwIfAborted();
    await playScenes(environment, { home, projectDir, signal });
    return await conclude(projectDir);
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
    HOLDFAST_HEARTBEAT_TIMEOUT_MS: String(HEARTBEAT_TIMEOUT_MS),
    // The agent runs `node --test`, and this is the one Node known to be new enough.
    PATH: [dirname(process.execPath), shell.PATH].filter(Boolean).join(delimiter),
  };
}

const printWrapped = (text: string): void => print(wrap(text, outputColumns()).join("\n"));

function introduce(): void {
  print(style.bold("Holdfast demo"));
  printWrapped("An agent works on a temporary project, and three things go wrong.");
  printWrapped("Only the model is scripted. Temporal, the worker and the commands are real.");
  printWrapped(
    hasTerminal()
      ? "Each shell command waits for your answer."
      : "There is no terminal to ask in, so the demo answers its own prompts.",
  );
  print();
}

async function playScenes(
  environment: Environment,
  { home, projectDir, signal }: { home: string; projectDir: string; signal: AbortSignal },
): Promise<void> {
  print(style.dim("Starting Temporal, the control plane and a worker…"));
  const client = createClient(await startStack(environment, { onProgress: (line) => print(style.dim(line)) }));
  const presenter = new Presenter({ client, projectDir, environment: pickLaunchEnvironment(environment), signal });
  try {
    for (const [index, { title, play }] of SCENES.entries()) {
      signal.throwIfAborted();
      presenter.heading(`${index + 1} of ${SCENES.length} · ${title}`);
      await play({ presenter, client, home, projectDir });
      await presenter.pause();
    }
  } finally {
    presenter.close();
  }
}

async function conclude(projectDir: string): Promise<number> {
  print("\n");
  // A person may have said that the tests must not run.
  if (!hasTerminal()) {
    const passed = await testsPass(projectDir);
    print(`The demo ran the project's tests on the agent's fix: they ${passed ? "pass" : "fail"}.`);
    if (!passed) return EXIT.failed;
  }
  printWrapped("For your own code, set ANTHROPIC_API_KEY or OPENAI_API_KEY.");
  print(formatHint("From a clone, install the command", "npm run setup"));
  print(formatHint("Then, in your project", 'holdfast run "your task"'));
  return EXIT.completed;
}
