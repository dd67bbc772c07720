import { heardIn, pursue } from "./errand.js";
import { type Check, demand, type Run, type RunOptions } from "./scene.js";

const SILENCE = { text: "Thinking", fault: "hang" } as const;

export const cancel: Check = async ({ stage, submit, turn, until, finish }) => {
  const run = await submit({ slow: true, allowed: true });
  const going = turn(run);
  await until("the command to start", () => run.command.runs() > 0, going);
  await stage.executions.cancel(run.id);
  const { phase } = await going;
  demand(phase === "CANCELLED", `The cancelled execution is ${phase}.`);
  await finish(await submit({ after: run, allowed: true }), 1);
  demand(run.command.runs() === 1, "The session's next execution ran the cancelled command again.");
};

export const stall: Check = async ({ worker, submit, turn, until, finish }) => {
  let isSilent = true;
  const run = await submit({ allowed: true, respond: (...asked) => (isSilent ? SILENCE : pursue(...asked)) });
  const going = turn(run);
  await until("the model to be asked", () => run.requests.length > 0, going);
  await (await worker()).send({ kind: "abort", executionId: run.id });
  await going;
  isSilent = false;
  await finish(run, 1);
};

export const stallTimeout: Check = async ({ stage, worker, submit, turn }) => {
  const { impatient } = stage.subject;
  if (!impatient)
    return { skipped: "Give the kit `impatient`, if the adapter's wait for its engine can be shortened." };
  await stage.killWorker();
  await worker(impatient.config);
  const { phase, error } = await turn(await submit({ agent: impatient.agent, respond: () => SILENCE }));
  await stage.killWorker();
  demand(error?.code === "engine_stalled", `A silent engine should give engine_stalled, not ${error?.code ?? phase}.`);
};

/** A rejection fails any check. This one provokes it in three ways. */
export const neverRejects: Check = async ({ submit, turn, finish }) => {
  const refused = await submit({ respond: () => ({ error: { status: 400, message: "The request is refused." } }) });
  const { phase, error } = await turn(refused);
  demand(error, `The model refused its request, and the execution is ${phase} without an error.`);

  const run = await submit({ allowed: true });
  await turn(run, "start");
  await turn(run, "call");
  await finish(run, 1);
};

export const isolation: Check = async ({ stage, submit, settle, finish, until }) => {
  let hasOneEnded = false;
  const pair: Run[] = [];
  const asked = (): number => pair.reduce((sum, { requests }) => sum + requests.length, 0);
  // Each request is answered only once the other turn has made one too, so both are in mid-flight throughout.
  const respond: RunOptions["respond"] = async (request, errand) => {
    const evenCount = asked() + (asked() % 2);
    await until("two turns to run at once", () => hasOneEnded || asked() >= evenCount);
    return pursue(request, errand);
  };
  const first = await submit({ allowed: true, respond });
  const second = await submit({ allowed: true, respond });
  pair.push(first, second);
  await Promise.all(
    pair.map(async (run) => {
      await settle(run);
      hasOneEnded = true;
    }),
  );

  const holdsOthers = (own: Run, text: string): boolean => {
    const { task, answer, command, workspace } = own === first ? second : first;
    return [task, answer, command.output, workspace].some((mark) => text.includes(mark));
  };
  // Both conversations come first: a model that hears two tasks goes on to mix up their calls as well.
  const overheard = pair.some((run) => run.requests.some((request) => holdsOthers(run, heardIn(request))));
  demand(!overheard, "One turn's model was sent the other turn's conversation.");
  for (const run of pair) {
    const events = JSON.stringify(await stage.executions.events(run.id));
    demand(!holdsOthers(run, events), "One turn was given the other turn's calls, text or result.");
  }
  for (const run of pair) await finish(run, 1);
};

export const shutdown: Check = async ({ worker, submit, finish, until }) => {
  await finish(await submit({ allowed: true }), 1);
  const { send, isAlive, exited } = await worker();
  const { failure } = await send({ kind: "shutdown" });
  demand(!failure, `Releasing an unknown session, a second boot or a second shutdown failed: ${failure?.message}`);
  await until("the process to end: the adapter has left a timer, socket or child behind", () => !isAlive());
  demand((await exited) === 0, `After the shutdown, the process ended with ${await exited}.`);
};
