// The one path of every tool call: validate and ask policy (verdict.ts), journal it (journal.ts), wait for the calls
// before it (order.ts), then run it and bound its result (run.ts). Read `createPipeline` from top to bottom.
import { type CallAnswer, type CallRequest, type EngineTool, isSettled } from "../../domain/call.js";
import { toCallResult } from "../../domain/call-result.js";
import type { Effect } from "../../domain/effect.js";
import { computeDigest } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import { pathWithin } from "../../domain/paths.js";
import { ASK_USER } from "../../domain/question.js";
import { createQueue } from "../../domain/queue.js";
import { argsToRun, type CallRecord } from "../../domain/records.js";
import { firstChars } from "../../domain/text.js";
import type { CallSummary } from "../../store/calls.js";
import { runAgain, type Tool } from "../tool.js";
import { computeCallId } from "./journal.js";
import { describeStop } from "./order.js";
import { type RunnerContext, recordOutcome, recoverCall, runCall } from "./run.js";
import { type Consent, examine, type ValidCall, type Verdict, verdictOnCleared, verdictOnRequest } from "./verdict.js";

interface PipelineContext extends RunnerContext {
  sessionId: string;
  tools(): readonly Tool[];
  consent: Consent;
  onLoop(): void;
}

export type Pipeline = ReturnType<typeof createPipeline>;

interface AdmittedCall {
  call: CallRecord;
  /** It was in the journal already. */
  isKnown?: true;
  /** Only for a new call that is valid and does not belong to the engine. */
  examined?: ValidCall;
}

const { repeatsBeforeWarning, repeatsBeforeStop } = LIMITS.executions;
const BEFORE_THE_ANSWER = {
  kind: "refuse",
  reason: "You made it before you had the answer to your question. Repeat it if it is still right.",
} as const;
const LONGEST_CYCLE = 3;
const LOOP_WARNING = `Warning: you have made the same calls with the same results ${repeatsBeforeWarning} times or more. Do something else; at ${repeatsBeforeStop} the run is stopped.`;

export function createPipeline(context: PipelineContext) {
  const { journal, policy, consent, mask } = context;
  const countRepeats = createLoopWatch();
  const inFlight = new Map<string, Promise<CallAnswer>>();
  /** The workspace path of each file change that waits behind a held call, by the call's id. */
  const waitingWrites = new Map<string, string>();
  const admissions = createQueue();
  const serial = createQueue();

  async function answer(request: CallRequest, engineTool?: EngineTool): Promise<CallAnswer> {
    // One by one, so that calls are journalled in the order in which the model made them.
    const admitted = await admissions.add(() => admit(request, engineTool !== undefined));
    let { call } = admitted;
    if (call.inEngine && engineTool && (call.state === "allowed" || call.state === "running")) {
      call = await runInEngine(call, engineTool);
    } else if (call.state === "allowed" && admitted.examined) {
      call = await runInOrder(call, admitted.examined);
    }
    if (!isSettled(call.state)) return { kind: "suspended" };
    const result = toCallResult(call);
    if (admitted.isKnown) return { kind: "result", result };

    const repeats = countRepeats(call);
    if (repeats >= repeatsBeforeStop) context.onLoop();
    const text = repeats < repeatsBeforeWarning ? result.text : `${result.text}\n\n${LOOP_WARNING}`;
    return { kind: "result", result: { ...result, text } };
  }

  /** Journals the call with its verdict, unless it is there already. */
  async function admit(request: CallRequest, inEngine: boolean): Promise<AdmittedCall> {
    const known = await journal.find(request);
    if (known) return { call: known, isKnown: true };

    const { tool, args, malformed } = request;
    const record = async (verdict: Verdict, examined?: ValidCall): Promise<AdmittedCall> => {
      const message = examined?.message ?? `Call ${firstChars(tool, 100)}`;
      return { call: await journal.admit(request, { verdict, message, inEngine }), examined };
    };
    if (malformed !== undefined) return record({ kind: "refuse", reason: `${malformed} Send the call again, whole.` });
    if (inEngine) return record({ kind: "allow" });
    const examination = await examine(context.tools(), policy, tool, args);
    if (examination.kind === "refuse") return record(maskReason(examination));
    return record(maskReason(verdictOnRequest(examination, consent)), examination);
  }

  /**
   * A change runs once every call before it has settled, and stays as it is behind one that waits for a person. A read
   * lets the changes of its own reply finish, so that what was judged is what it reads. It stays only behind a waiting
   * change to what it reads.
   */
  async function runInOrder(call: CallRecord, examined: ValidCall): Promise<CallRecord> {
    const { effect } = examined;
    const changes = changesAnything(effect) || [call, ...journal.order.openBefore(call)].some(runsInOrder);
    const underWay = journal.order
      .openBefore(call)
      .filter((earlier) => changes || (earlier.reply === call.reply && !earlier.inEngine && mayChange(earlier)))
      .flatMap(({ id }) => inFlight.get(id) ?? []);
    await Promise.all(underWay);
    if (changes && followsQuestion(call)) return turnDown(call, BEFORE_THE_ANSWER);
    if (changes && journal.order.openBefore(call).some(({ inEngine }) => !inEngine)) {
      const missed = findMissedCall(call);
      if (effect.kind === "write") waitingWrites.set(call.id, effect.path);
      return missed ? withhold(call, missed) : call;
    }
    if (effect.kind === "read") {
      const written = journal.order.openBefore(call).flatMap(({ id }) => waitingWrites.get(id) ?? []);
      if (written.some((path) => pathsOverlap(path, effect.path))) return call;
    }
    if (examined.tool.serial) return serial.add(() => perform(call));
    return perform(call, underWay.length === 0 ? examined : undefined);
  }

  async function perform(call: CallRecord, examined?: ValidCall): Promise<CallRecord> {
    const examination = examined ?? (await examineCall(call));
    if (examination.kind === "refuse") return turnDown(call, examination);
    const verdict = verdictOnCleared(call, examination, consent);
    if ("reason" in verdict) return turnDown(call, verdict);
    const { message, effect } = examination;
    const missed = (changesAnything(effect) || runsInOrder(call)) && findMissedCall(call);
    if (missed) return withhold(call, missed);
    if (verdict.kind === "hold") return journal.move(call, "void", { hold: verdict.hold, message });
    return runCall(context, { ...call, message }, examination);
  }

  /** For a tool that lives in the engine, such as `task`. */
  async function runInEngine(call: CallRecord, engineTool: EngineTool): Promise<CallRecord> {
    // The sub-agent's changes would wait behind the question, and then go ahead whatever the answer.
    if (call.state === "allowed" && call.tool === "task" && followsQuestion(call))
      return turnDown(call, BEFORE_THE_ANSWER);
    const running = call.state === "running" ? call : await journal.start(call, null);
    const outcome = running && (await engineTool(call.id));
    if (!running || !outcome || outcome === "suspended") return running ?? call;
    return recordOutcome(context, running, { kind: "finished", text: outcome.text, failed: outcome.isError });
  }

  /** The answer may well be "no", so a change must not wait behind the question and then go ahead. */
  const followsQuestion = (call: CallRecord): boolean =>
    journal.order
      .openBefore(call)
      .some(({ tool, parentCallId }) => tool === ASK_USER && parentCallId === call.parentCallId);

  /** The earlier call that this one may have relied on, and that did not run. */
  function findMissedCall(call: CallRecord): CallSummary | undefined {
    return journal.order.notRunBefore(call).find((earlier) => {
      const { id, state, hold, tool } = earlier;
      // Whoever approves one call and declines another means just that.
      if (call.clearedBy === "person") {
        return (state === "refused" || state === "denied") && call.hold?.bound?.after.includes(id);
      }
      if (hold) return true;
      // An edit that does not apply is routine, and the file changes beside it can be undone.
      return mayChange(earlier) && !(state === "refused" && findTool(tool)?.serial && findTool(call.tool)?.serial);
    });
  }

  const turnDown = (call: CallRecord, { kind, reason }: Extract<Verdict, { reason: string }>): Promise<CallRecord> =>
    journal.move(call, kind, { outcome: { text: mask.text(reason) } });
  const withhold = (call: CallRecord, missed: CallSummary): Promise<CallRecord> =>
    journal.move(call, "refuse", { outcome: { text: describeStop(missed) } });

  const findTool = (name: string): Tool | undefined => context.tools().find((tool) => tool.name === name);
  const runsInOrder = ({ tool }: CallSummary): boolean => findTool(tool)?.traits?.inOrder ?? false;
  /** For calls of which only the record is at hand. A tool that is safe to repeat changes nothing. */
  const mayChange = ({ tool }: CallSummary): boolean => findTool(tool)?.recover !== runAgain;

  const examineCall = (call: CallRecord) => examine(context.tools(), policy, call.tool, argsToRun(call));
  const maskReason = (verdict: Verdict): Verdict =>
    "reason" in verdict ? { ...verdict, reason: mask.text(verdict.reason) } : verdict;

  return {
    /** Answers an engine. */
    async call(request: CallRequest, engineTool?: EngineTool): Promise<CallAnswer> {
      context.signal.throwIfAborted();
      const id = computeCallId(context.sessionId, request);
      const answering = inFlight.get(id) ?? answer(request, engineTool).finally(() => inFlight.delete(id));
      inFlight.set(id, answering);
      return answering;
    },

    /** Checks a cleared call once more, and runs it. The calls before it must have settled. */
    perform: (call: CallRecord) => perform(call),

    /** Re-attaches to a call that an earlier turn left running. Never starts it. */
    recover: async (call: CallRecord) => recoverCall(context, call, await examineCall(call)),

    /** Resolves when no request is being worked on. */
    async idle() {
      while (inFlight.size > 0) await Promise.allSettled(inFlight.values());
    },
  };
}

const changesAnything = ({ kind }: Effect): boolean => kind !== "none" && kind !== "read" && kind !== "fetch";

const pathsOverlap = (a: string, b: string): boolean => (pathWithin(a, b) ?? pathWithin(b, a)) !== undefined;

/** Counts repeats of the same calls with the same results. Polling something that changes is no loop. */
function createLoopWatch(): (call: CallRecord) => number {
  const recentByAgent = new Map<string | null, string[]>();
  return ({ parentCallId, tool, args, state, outcome, id }) => {
    const entry = computeDigest([tool, args, state, outcome?.text.replaceAll(id, "")]);
    const recent = [...(recentByAgent.get(parentCallId) ?? []), entry].slice(-LONGEST_CYCLE * repeatsBeforeStop);
    recentByAgent.set(parentCallId, recent);
    return repeatsAtEnd(recent);
  };
}

/** How many times over the latest one, two or three entries stand at the end of the list. */
export function repeatsAtEnd(entries: readonly string[]): number {
  let most = 0;
  for (let period = 1; period <= Math.min(LONGEST_CYCLE, entries.length); period++) {
    let length = period;
    while (length < entries.length && entries.at(-length - 1) === entries.at(period - length - 1)) length++;
    most = Math.max(most, Math.floor(length / period));
  }
  return most;
}
