import assert from "node:assert";
import type { Check, CheckContext, TaskOptions } from "./check-context.js";
import {
  endsWithToolResult,
  newCommand,
  newMarker,
  replyToTask,
  requestText,
  type ScriptedTask,
  toShellCall,
  wasSentToModel,
} from "./scripted-task.js";

const DELEGATING_TOOL = /^(task|agent|subagent|spawn_agent|delegate)$/i;
const SILENCE = { text: "Thinking", fault: "hang" } as const;

/** The model answers only once it has read the approver's comment. */
const checkRefusal =
  (action: "skip" | "reject"): Check =>
  async ({ submit, hold, decide, finish }) => {
    const run = await submit();
    await decide(await hold(run), { action, comment: run.comment });
    await finish(run, 0);
  };

async function crashInCommand({ bed, turn, until, finish }: CheckContext, run: ScriptedTask): Promise<void> {
  await until("the command to start", () => run.command.runs() > 0, turn(run));
  await bed.killWorker();
  run.command.release();
  await finish(run, 1);
}

/** In the order in which they run. */
export const CHECKS = {
  async gate({ submit, hold }) {
    await hold(await submit());
  },

  async approve({ submit, hold, decide, finish }) {
    const run = await submit();
    await decide(await hold(run), { action: "approve" });
    await finish(run, 1);
  },

  async edit({ submit, hold, decide, finish }) {
    const run = await submit();
    const edited = newCommand(run.workspace);
    await decide(await hold(run), { action: "approve", args: { command: edited.text }, comment: run.comment });
    await finish(run, 0);
    assert(edited.runs() === 1, `The edited command ran ${edited.runs()} times.`);
    assert(wasSentToModel(run, edited.output), "The model never read the edited command's output.");
  },

  skip: checkRefusal("skip"),
  reject: checkRefusal("reject"),

  async "approve-all"({ submit, hold, decide, finish }) {
    const run = await submit({
      respond(request, task) {
        const heard = requestText(request);
        const isBetween = heard.includes(task.command.output) && !heard.includes(second.output);
        return isBetween ? toShellCall(request, second) : replyToTask(request, task);
      },
    });
    const second = newCommand(run.workspace);
    await decide(await hold(run), { action: "approve_all" });
    await finish(run, 1);
    assert(second.runs() === 1, `The command after approve_all ran ${second.runs()} times.`);
  },

  async steer({ bed, submit, hold, decide, finish }) {
    const run = await submit();
    const approval = await hold(run);
    const note = newMarker("note");
    await bed.executions.steer(run.id, note);
    await decide(approval, { action: "approve" });
    await finish(run, 1);
    assert(wasSentToModel(run, note), "The model never read a message that was sent while its call waited.");
  },

  async subagents({ bed, worker, submit, hold, decide, finish }) {
    const { delegate } = bed.subject;
    if ((await worker()).capabilities.subagents === "none") {
      const run = await submit();
      await hold(run);
      const isDelegating = (name: string): boolean => DELEGATING_TOOL.test(name) || name === delegate?.("").name;
      const offered = run.requests.flatMap(({ tools }) => tools).find(isDelegating);
      assert(!offered, `The adapter declares no sub-agents, and its model is offered ${offered}.`);
      return;
    }
    if (!delegate) return { skipped: "Give the kit `delegate`, so that its model can start a sub-agent." };

    const run = await submit({
      respond(request, task) {
        const heard = requestText(request);
        if (!heard.includes(task.task)) return replyToTask(request, task, task.command.output);
        if (heard.includes(task.command.output) || endsWithToolResult(request)) return replyToTask(request, task);
        return { calls: [delegate(`Carry out ${task.subtask}.`)] };
      },
    });
    await decide(await hold(run), { action: "approve" });
    await finish(run, 1);
  },

  /** The journal alone can carry an engine that starts afresh past one approval, so there is an earlier exchange too. */
  async resume({ bed, worker, submit, hold, decide, finish }) {
    const earlier = await submit({ respond: (_, { answer }) => ({ text: answer }) });
    await finish(earlier, 0);
    const thread = await bed.loadThreadId(earlier.sessionId);
    const mintsThread = (await worker()).capabilities.threadId === "engine";
    assert(thread !== "" || !mintsThread, "The adapter mints its own thread id, and has saved none.");

    const run = await submit({ after: earlier });
    const approval = await hold(run);
    await bed.killWorker();
    run.requests.length = 0;
    await decide(approval, { action: "approve" });
    await finish(run, 1);
    assert(
      wasSentToModel(run, earlier.task) && wasSentToModel(run, earlier.answer),
      "The new process has lost the conversation.",
    );
    assert((await bed.loadThreadId(run.sessionId)) === thread, "The adapter changed its thread id.");
  },

  async "crash-approved"(context) {
    const run = await context.submit({ slow: true });
    await context.decide(await context.hold(run), { action: "approve" });
    await crashInCommand(context, run);
  },

  /** The harder case: the engine itself is waiting for the call, and its model will ask again if it hears nothing. */
  async "crash-allowed"(context) {
    await crashInCommand(context, await context.submit({ slow: true, allowed: true }));
  },

  async cancel({ bed, submit, turn, until, finish }) {
    const run = await submit({ slow: true, allowed: true });
    const running = turn(run);
    await until("the command to start", () => run.command.runs() > 0, running);
    await bed.executions.cancel(run.id);
    const { phase } = await running;
    assert(phase === "CANCELLED", `The cancelled execution is ${phase}.`);
    await finish(await submit({ after: run, allowed: true }), 1);
    assert(run.command.runs() === 1, "The session's next execution ran the cancelled command again.");
  },

  async stall({ worker, submit, turn, until, finish }) {
    let isSilent = true;
    const run = await submit({ allowed: true, respond: (...asked) => (isSilent ? SILENCE : replyToTask(...asked)) });
    const running = turn(run);
    await until("the model to be asked", () => run.requests.length > 0, running);
    await (await worker()).send({ kind: "abort", executionId: run.id });
    await running;
    isSilent = false;
    await finish(run, 1);
  },

  /** A rejection fails any check. This one provokes it in three ways. */
  async "never-rejects"({ submit, turn, finish }) {
    const refused = await submit({ respond: () => ({ error: { status: 400, message: "The request is refused." } }) });
    const { phase, error } = await turn(refused);
    assert(error, `The model refused its request, and the execution is ${phase} without an error.`);

    const run = await submit({ allowed: true });
    await turn(run, "start");
    await turn(run, "call");
    await finish(run, 1);
  },

  async isolation({ bed, submit, settle, finish, until }) {
    let hasOneEnded = false;
    const pair: ScriptedTask[] = [];
    const asked = (): number => pair.reduce((sum, { requests }) => sum + requests.length, 0);
    // Each request is answered only once the other turn has made one too, so both are in mid-flight throughout.
    const respond: TaskOptions["respond"] = async (request, task) => {
      const evenCount = asked() + (asked() % 2);
      await until("two turns to run at once", () => hasOneEnded || asked() >= evenCount);
      return replyToTask(request, task);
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

    const holdsOthers = (own: ScriptedTask, text: string): boolean => {
      const { task, answer, command, workspace } = own === first ? second : first;
      return [task, answer, command.output, workspace].some((marker) => text.includes(marker));
    };
    // Both conversations come first: a model that hears two tasks goes on to mix up their calls as well.
    const overheard = pair.some((run) => run.requests.some((request) => holdsOthers(run, requestText(request))));
    assert(!overheard, "One turn's model was sent the other turn's conversation.");
    for (const run of pair) {
      const events = JSON.stringify(await bed.executions.events(run.id));
      assert(!holdsOthers(run, events), "One turn was given the other turn's calls, text or result.");
    }
    for (const run of pair) await finish(run, 1);
  },

  async shutdown({ worker, submit, finish, until }) {
    await finish(await submit({ allowed: true }), 1);
    const { send, isAlive, exited } = await worker();
    const { failure } = await send({ kind: "shutdown" });
    assert(!failure, `Releasing an unknown session, a second boot or a second shutdown failed: ${failure?.message}`);
    await until("the process to end: the adapter has left a timer, socket or child behind", () => !isAlive());
    assert((await exited) === 0, `After the shutdown, the process ended with ${await exited}.`);
  },

  async "stall-timeout"({ bed, worker, submit, turn }) {
    const { impatient } = bed.subject;
    if (!impatient)
      return { skipped: "Give the kit `impatient`, if the adapter's wait for its engine can be shortened." };
    await bed.killWorker();
    await worker(impatient.config);
    const { phase, error } = await turn(await submit({ agent: impatient.agent, respond: () => SILENCE }));
    await bed.killWorker();
    assert(
      error?.code === "engine_stalled",
      `A silent engine should give engine_stalled, not ${error?.code ?? phase}.`,
    );
  },
} satisfies Record<string, Check>;
