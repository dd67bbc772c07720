// The one path of every tool call: validate and ask policy (verdict.ts), journal it (journal.ts), wait for the calls
// before it (order.ts), then run it and bound its result (run.ts). Read `createPipeline` from top to bottom.
import { type CallAnswer, type CallRequest, type EngineTool, isSettled } from "../../domain/call.js";
import { toCallResult } from "../../domain/call-result.js";
import type { Effect } from "../../domain/effect.js";
import { computeDigest } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import { pathWithin } from "../../domain/paths.js";
import { createQueue } from "../../domain/queue.js";
import { argsToRun, type CallRecord } from "../../domain/records.js";
import { firstChars } from "../../domain/text.js";
import type { CallSummary } from "../../store/calls.js";
import { runAgain, type Tool } from "../tool.js";
import { computeCallId } from "./journal.js";
import { describeStop } from "./order.js";
import { type RunnerContext, recordOutcome, recoverCall, runCall } from "./run.js";
import {
  type Consent,
  type Examination,
  examine,
  type ValidCall,
  type Verdict,
  verdictOnCleared,
  verdictOnRequest,
} from "./verdict.js";

interface PipelineContext extends RunnerContext {
  sessionId: string;
  tools(): readonly Tool[];
  consent: Consent;
  onLoop(): void;
}

export interface Pipeline {
  /** Answers an engine. */
  call(request: CallRequest, engineTool?: EngineTool): Promise<CallAnswer>;
  /** Checks a cleared call once more, and runs it. The calls before it must have settled. */
  perform(call: CallRecord): Promise<CallRecord>;
  /** Re-attaches to a call that an earlier turn left running. Never starts it. */
  recover(call: CallRecord): Promise<CallRecord>;
  /** Resolves when no request is being worked on. */
  idle(): Promise<void>;
}

interface AdmittedCall {
  call: CallRecord;
  /** Absent if the call was not examined: it is malformed, belongs to the engine, or was in the journal already. */
  examination?: Examination;
}

const LONGEST_CYCLE = 3;
const LOOP_WARNING = `Warning: you have made the same calls with the same results ${LIMITS.executions.repeatsBeforeWarning} times or more. Do something else; at ${LIMITS.executions.repeatsBeforeStop} the run is stopped.`;

export function createPipeline(context: PipelineContext): Pipeline {
  const { journal, policy, consent, mask } = context;
  const countRepeats = createLoopWatch();
  const inFlight = new Map<string, Promise<CallAnswer>>();
  /** The workspace path of each file change that waits behind a held call, by the call's id. */
  const waitingWrites = new Map<string, string>();
  const admissions = createQueue();
  const serial = createQueue();

  async function answer(request: CallRequest, engineTool?: EngineTool): Promise<CallAnswer> {
    // One by one, so that calls are journalled in the order in which the model made them.
    const admitted = await admissions.add(async (): Promise<AdmittedCall & { isKnown?: true }> => {
      const call = await journal.find(request);
      return call ? { call, isKnown: true } : admit(request, engineTool !== undefined);
    });
    let { call } = admitted;
    if (call.inEngine && engineTool && (call.state === "allowed" || call.state === "running")) {
      call = await runInEngine(call, engineTool);
    } else if (call.state === "allowed" && admitted.examination?.kind === "valid") {
      call = await runInOrder(call, admitted.examination);
    }
    if (!isSettled(call.state)) return { kind: "suspended" };
    const result = toCallResult(call);
    if (admitted.isKnown) return { kind: "result", result };

    const repeats = countRepeats(call);
    if (repeats >= LIMITS.executions.repeatsBeforeStop) context.onLoop();
    const text = repeats < LIMITS.executions.repeatsBeforeWarning ? result.text : `${result.text}\n\n${LOOP_WARNING}`;
    return { kind: "result", result: { ...result, text } };
  }

  /** Journals a new call with its verdict. */
  async function admit(request: CallRequest, inEngine: boolean): Promise<AdmittedCall> {
    const { tool, args, malformed } = request;
    const plainMessage = `Call ${firstChars(tool, 100)}`;
    if (malformed !== undefined || inEngine) {
      const verdict: Verdict =
        malformed === undefined
          ? { kind: "allow" }
          : { kind: "refuse", reason: `${malformed} Send the call again, whole.` };
      return { call: await journal.admit(request, { verdict, message: plainMessage, inEngine }) };
    }
    const examination = await examine(context.tools(), policy, tool, args);
    const verdict = maskReason(examination.kind === "valid" ? verdictOnRequest(examination, consent) : examination);
    const message = examination.kind === "valid" ? examination.message : plainMessage;
    return { call: await journal.admit(request, { verdict, message, inEngine }), examination };
  }

  /**
   * A change runs once every call before it has settled, and stays as it is behind one that waits for a person. A read
   * lets the changes of its own reply finish, so that what was judged is what it reads. It stays only behind a waiting
   * change to what it reads.
   */
  async function runInOrder(call: CallRecord, examined: ValidCall): Promise<CallRecord> {
    const { effect } = examined;
    const changes = changesAnything(effect);
    const underWay = journal.order
      .openBefore(call)
      .filter((earlier) => changes || (earlier.reply === call.reply && !earlier.inEngine && mayChange(earlier)))
      .flatMap(({ id }) => inFlight.get(id) ?? []);
    await Promise.all(underWay);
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

  async function perform(call: CallRecord, examined?: Examination): Promise<CallRecord> {
    const examination = examined ?? (await examineCall(call));
    const verdict = maskReason(
      examination.kind === "valid" ? verdictOnCleared(call, examination, consent) : examination,
    );
    if ("reason" in verdict) return journal.move(call, verdict.kind, { outcome: { text: verdict.reason } });
    if (examination.kind !== "valid") return call;
    const { message, effect } = examination;
    const missed = changesAnything(effect) && findMissedCall(call);
    if (missed) return withhold(call, missed);
    if (verdict.kind === "hold") return journal.move(call, "void", { hold: verdict.hold, message });
    return runCall(context, { ...call, message }, examination);
  }

  /** For a tool that lives in the engine, such as `task`. */
  async function runInEngine(call: CallRecord, engineTool: EngineTool): Promise<CallRecord> {
    const running = call.state === "running" ? call : await journal.start(call, null);
    const outcome = running && (await engineTool(call.id));
    if (!running || !outcome || outcome === "suspended") return running ?? call;
    return recordOutcome(context, running, { kind: "finished", text: outcome.text, failed: outcome.isError });
  }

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

  const withhold = (call: CallRecord, missed: CallSummary): Promise<CallRecord> =>
    journal.move(call, "refuse", { outcome: { text: describeStop(missed) } });

  const findTool = (name: string): Tool | undefined => context.tools().find((tool) => tool.name === name);
  /** For calls of which only the record is at hand. A tool that is safe to repeat changes nothing. */
  const mayChange = ({ tool }: CallSummary): boolean => findTool(tool)?.recover !== runAgain;

  const examineCall = (call: CallRecord): Promise<Examination> =>
    examine(context.tools(), policy, call.tool, argsToRun(call));
  const maskReason = (verdict: Verdict): Verdict =>
    "reason" in verdict ? { ...verdict, reason: mask.text(verdict.reason) } : verdict;

  return {
    async call(request, engineTool) {
      context.signal.throwIfAborted();
      const id = computeCallId(context.sessionId, request);
      const answering = inFlight.get(id) ?? answer(request, engineTool).finally(() => inFlight.delete(id));
      inFlight.set(id, answering);
      return answering;
    },

    perform: (call) => perform(call),

    recover: async (call) => recoverCall(context, call, await examineCall(call)),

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
    const recent = [...(recentByAgent.get(parentCallId) ?? []), entry].slice(
      -LONGEST_CYCLE * LIMITS.executions.repeatsBeforeStop,
    );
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
