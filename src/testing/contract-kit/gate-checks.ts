import { callOf, hasHeard, heardIn, newCommand, newMark, pursue, wasJustAnswered } from "./errand.js";
import { type Check, demand } from "./scene.js";

const DELEGATING_TOOL = /^(task|agent|subagent|spawn_agent|delegate)$/i;

export const gate: Check = async ({ submit, hold }) => {
  await hold(await submit());
};

export const approve: Check = async ({ submit, hold, decide, finish }) => {
  const run = await submit();
  await decide(await hold(run), { action: "approve" });
  await finish(run, 1);
};

export const edit: Check = async ({ submit, hold, decide, finish }) => {
  const run = await submit();
  const edited = newCommand(run.workspace);
  await decide(await hold(run), { action: "approve", args: { command: edited.text }, comment: run.comment });
  await finish(run, 0);
  demand(edited.runs() === 1, `The edited command ran ${edited.runs()} times.`);
  demand(hasHeard(run, edited.output), "The model never read the edited command's output.");
};

/** The model answers only once it has read the approver's comment. */
export const refusal =
  (action: "skip" | "reject"): Check =>
  async ({ submit, hold, decide, finish }) => {
    const run = await submit();
    await decide(await hold(run), { action, comment: run.comment });
    await finish(run, 0);
  };

export const approveAll: Check = async ({ submit, hold, decide, finish }) => {
  const run = await submit({
    respond(request, errand) {
      const heard = heardIn(request);
      const isBetween = heard.includes(errand.command.output) && !heard.includes(second.output);
      return isBetween ? callOf(request, second) : pursue(request, errand);
    },
  });
  const second = newCommand(run.workspace);
  await decide(await hold(run), { action: "approve_all" });
  await finish(run, 1);
  demand(second.runs() === 1, `The command after approve_all ran ${second.runs()} times.`);
};

export const steer: Check = async ({ stage, submit, hold, decide, finish }) => {
  const run = await submit();
  const offer = await hold(run);
  const note = newMark("note");
  await stage.executions.steer(run.id, note);
  await decide(offer, { action: "approve" });
  await finish(run, 1);
  demand(hasHeard(run, note), "The model never read a message that was sent while its call waited.");
};

export const subagents: Check = async ({ stage, worker, submit, hold, decide, finish }) => {
  const { delegate } = stage.subject;
  if ((await worker()).capabilities.subagents === "none") {
    const run = await submit();
    await hold(run);
    const isDelegating = (name: string): boolean => DELEGATING_TOOL.test(name) || name === delegate?.("").name;
    const offered = run.requests.flatMap(({ tools }) => tools).find(isDelegating);
    demand(!offered, `The adapter declares no sub-agents, and its model is offered ${offered}.`);
    return;
  }
  if (!delegate) return { skipped: "Give the kit `delegate`, so that its model can start a sub-agent." };

  const run = await submit({
    respond(request, errand) {
      const heard = heardIn(request);
      if (!heard.includes(errand.task)) return pursue(request, errand, errand.command.output);
      if (heard.includes(errand.command.output) || wasJustAnswered(request)) return pursue(request, errand);
      return { calls: [delegate(`Carry out ${errand.subtask}.`)] };
    },
  });
  await decide(await hold(run), { action: "approve" });
  await finish(run, 1);
};
