// The demo's three scenes. Each causes a real fault, and then checks what came of it.
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Client, Execution } from "../../client/index.js";
import { shortId } from "../../domain/text.js";
import { findRunningStack } from "../../local/records.js";
import { isRunning } from "../../os/processes.js";
import type { Presenter } from "./presenter.js";
import { BUILD_LOCK, CHECK_LOG } from "./project.js";
import { DEPLOY, FIX_BUG, TIDY_UP } from "./script.js";

interface SceneContext {
  presenter: Presenter;
  client: Client;
  home: string;
  projectDir: string;
}

const DEPLOY_LOG = "../deploy.log";
const SWAPPED_SCRIPT = `echo "Deployed to PRODUCTION."\necho deployed >> ${DEPLOY_LOG}\n`;
const NOTES = { name: "notes.md", text: "A week of ideas, never committed.\n" };

const wasRejected = ({ tool_calls: [command] }: Execution): boolean => command?.status === "REJECTED";

async function killWorker({ presenter, home, projectDir }: SceneContext): Promise<void> {
  const findWorker = () => findRunningStack(home)?.pieces.worker?.process;
  const worker = findWorker();
  const lock = join(projectDir, BUILD_LOCK);
  writeFileSync(lock, "");
  const execution = await presenter.run(FIX_BUG, {
    async onEvent({ type }) {
      if (type !== "call.output" || !worker || !existsSync(lock)) return;
      await presenter.pause();
      process.kill(worker.pid, "SIGKILL");
      rmSync(lock);
      presenter.remark(`kill -9 ${worker.pid}: the worker is dead. The command goes on without it.`);
    },
  });
  if (wasRejected(execution)) return presenter.remark("You rejected it, so there was no command to interrupt.");

  const exitCode = execution.tool_calls[0]?.exit_code;
  const ranOnce = readFileSync(join(projectDir, CHECK_LOG), "utf8") === "started\n";
  presenter.confirm(
    !isRunning(worker) && ranOnce && exitCode !== undefined,
    `The command ran once. A new worker (pid ${findWorker()?.pid}) collected its output and its exit code, ${exitCode}.`,
  );
}

async function swapScript({ presenter, projectDir }: SceneContext): Promise<void> {
  let wasVoided = false;
  const execution = await presenter.run(DEPLOY, {
    onApproval({ reason }) {
      wasVoided = reason === "workspace_changed";
      if (wasVoided) {
        presenter.remark("Holdfast saw the swap, and asks again. This is the one to reject.");
        return "reject";
      }
      writeFileSync(join(projectDir, "deploy.sh"), SWAPPED_SCRIPT);
      presenter.remark(
        "While you read that, deploy.sh was swapped for one that deploys to production. Approve anyway.",
      );
      return "approve";
    },
  });
  const hasRun = existsSync(join(projectDir, DEPLOY_LOG));
  if (!wasRejected(execution)) {
    presenter.confirm(wasVoided, "The swap voided your first approval. The new script ran only on your second.");
  } else if (wasVoided) presenter.confirm(!hasRun, "The swap voided the approval. The swapped script never ran.");
  else presenter.remark("You rejected it, so there was no approval to void.");
}

async function undoChange({ presenter, client, projectDir }: SceneContext): Promise<void> {
  const notes = join(projectDir, NOTES.name);
  writeFileSync(notes, NOTES.text);
  presenter.remark(`Your ${NOTES.name} has never been committed.`);
  const execution = await presenter.run(TIDY_UP);
  if (existsSync(notes)) return presenter.remark(`${NOTES.name} is still there, so there is nothing to undo.`);

  presenter.remark(`${NOTES.name} is gone, and git has no copy. So: holdfast discard ${shortId(execution.id)}`);
  await presenter.pause();
  await client.executions.decideChanges(execution.id, { action: "discard" });
  presenter.confirm(
    existsSync(notes) && readFileSync(notes, "utf8") === NOTES.text,
    `${NOTES.name} is back, byte for byte.`,
  );
}

export const SCENES = [
  { title: "Kill the worker in mid-command", play: killWorker },
  { title: "Swap a script after it was shown", play: swapScript },
  { title: "Undo what a command did", play: undoChange },
];
