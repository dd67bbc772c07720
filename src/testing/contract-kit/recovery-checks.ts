import { hasHeard } from "./errand.js";
import { type Check, demand, type Run, type Scene } from "./scene.js";

export const resume: Check = async ({ stage, worker, submit, hold, decide, finish }) => {
  const run = await submit();
  const offer = await hold(run);
  const thread = await stage.threadOf(run.sessionId);
  const mintsThread = (await worker()).capabilities.threadId === "engine";
  demand(thread !== "" || !mintsThread, "The adapter mints its own thread id, and has saved none.");
  await stage.killWorker();
  await decide(offer, { action: "approve" });
  await finish(run, 1);

  const next = await submit({ after: run, respond: (_, { answer }) => ({ text: answer }) });
  await finish(next, 0);
  demand(hasHeard(next, run.task) && hasHeard(next, run.answer), "The session's next message lost the conversation.");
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
