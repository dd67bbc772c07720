import { hasHeard } from "./errand.js";
import { type Check, demand, type Run, type Scene } from "./scene.js";

/** The journal alone can carry an engine that starts afresh past one approval, so there is an earlier exchange too. */
export const resume: Check = async ({ stage, worker, submit, hold, decide, finish }) => {
  const earlier = await submit({ respond: (_, { answer }) => ({ text: answer }) });
  await finish(earlier, 0);
  const thread = await stage.threadOf(earlier.sessionId);
  const mintsThread = (await worker()).capabilities.threadId === "engine";
  demand(thread !== "" || !mintsThread, "The adapter mints its own thread id, and has saved none.");

  const run = await submit({ after: earlier });
  const offer = await hold(run);
  await stage.killWorker();
  run.requests.length = 0;
  await decide(offer, { action: "approve" });
  await finish(run, 1);
  demand(hasHeard(run, earlier.task) && hasHeard(run, earlier.answer), "The new process has lost the conversation.");
  demand((await stage.threadOf(run.sessionId)) === thread, "The adapter changed its thread id.");
};

async function crashInCommand({ stage, turn, until, finish }: Scene, run: Run): Promise<void> {
  await until("the command to start", () => run.command.runs() > 0, turn(run));
  await stage.killWorker();
  run.command.release();
  await finish(run, 1);
}

export const crashApproved: Check = async (scene) => {
  const run = await scene.submit({ slow: true });
  await scene.decide(await scene.hold(run), { action: "approve" });
  await crashInCommand(scene, run);
};

/** The harder case: the engine itself is waiting for the call, and its model will ask again if it hears nothing. */
export const crashAllowed: Check = async (scene) =>
  crashInCommand(scene, await scene.submit({ slow: true, allowed: true }));
