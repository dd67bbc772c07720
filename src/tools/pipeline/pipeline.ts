// The one path of every tool call: validate, policy, journal, run, bound the result.

import { type CallAnswer, type CallRequest, type EngineTool, isSettled } from "../../domain/call.js";
import { resultOf } from "../../domain/call-result.js";
import { pathWithin } from "../../domain/containment.js";
import type { Effect } from "../../domain/effect.js";
import { digestOf } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import { createQueue } from "../../domain/queue.js";
import { argsToRun, type CallRecord } from "../../domain/records.js";
import { headOf } from "../../domain/text.js";
import type { CallSummary } from "../../store/calls.js";
import { runAgain, type Tool } from "../tool.js";
import { computeCallId } from "./journal.js";
import { describeStop } from "./order.js";
import { createRunner, type RunnerParts } from "./run.js";
import {
  type Consent,
  type Examination,
  examine,
  type Verdict,
  verdictOnCleared,
  verdictOnRequest,
} from "./verdict.js";

interface PipelineParts extends RunnerParts {
  sessionId: string;
  tools(): readonly Tool[];
  consent: Consent;
  onLoop(): void;
}

export interface Pipeline {
  /** Answers an engine. */
  call(request: CallRequest, engineTool?: EngineTool): Promise<CallAnswer>;
  /** Takes a last look at a cleared call whose turn has come, and runs it. */
  perform(call: CallRecord): Promise<CallRecord>;
  /** Re-attaches to a call that an earlier turn left running. Never starts it. */
  recover(call: CallRecord): Promise<CallRecord>;
  /** Resolves when no request is being worked on. */
  idle(): Promise<void>;
}

const SUSPENDED: CallAnswer = { kind: "suspended" };
const LOOP_WARNING = `Warning: you have made the same calls with the same results ${LIMITS.executions.repeatsBeforeWarning} times or more. Do something else; at ${LIMITS.executions.repeatsBeforeStop} the run is stopped.`;

const changesAnything = ({ kind }: Effect): boolean => kind !== "none" && kind !== "read" && kind !== "fetch";

const overlap = (a: string, b: string): boolean => (pathWithin(a, b) ?? pathWithin(b, a)) !== undefined;

const answerOf = (call: CallRecord): CallAnswer =>
  isSettled(call.state) ? { kind: "result", result: resultOf(call) } : SUSPENDED;

export function createPipeline(parts: PipelineParts): Pipeline {
  const { journal, policy, consent, mask } = parts;
  const runner = createRunner(parts);
  const countRepeats = createLoopWatch();
  const inFlight = new Map<string, Promise<CallAnswer>>();
  /** The workspace path of each file change that waits behind a held call, by the call's id. */
  const waitingWrites = new Map<string, string>();
  const admissions = createQueue();
  const serial = createQueue();

  const toolNamed = (name: string): Tool | undefined => parts.tools().find((tool) => tool.name === name);
  /** For calls of which only the record is at hand. A tool that is safe to repeat changes nothing. */
  const mayChange = ({ tool }: CallSummary): boolean => toolNamed(tool)?.recover !== runAgain;

  const examineCall = (call: CallRecord): Promise<Examination> =>
    examine(parts.tools(), policy, call.tool, argsToRun(call));
  const masked = (verdict: Verdict): Verdict =>
    "reason" in verdict ? { ...verdict, reason: mask.text(verdict.reason) } : verdict;

  async function admit(
    request: CallRequest,
    inEngine: boolean,
  ): Promise<{ call: CallRecord; examination?: Examination }> {
    const { tool, args, malformed } = request;
    const plainMessage = `Call ${headOf(tool, 100)}`;
    if (malformed !== undefined || inEngine) {
      const verdict: Verdict =
        malformed === undefined
          ? { kind: "allow" }
          : { kind: "refuse", reason: `${malformed} Send the call again, whole.` };
      return { call: await journal.admit(request, { verdict, message: plainMessage, inEngine }) };
    }
    const examination = await examine(parts.tools(), policy, tool, args);
    const verdict = masked(examination.kind === "valid" ? verdictOnRequest(examination, consent) : examination);
    const message = examination.kind === "valid" ? examination.message : plainMessage;
    return { call: await journal.admit(request, { verdict, message, inEngine }), examination };
  }

  /** Requests are admitted one by one, so that calls are offered in the order in which the model made them. */
  function findOrAdmit(
    request: CallRequest,
    inEngine: boolean,
  ): Promise<{ call: CallRecord; examination?: Examination; known?: true }> {
    return admissions.add(async () => {
      const call = await journal.find(request);
      return call ? ({ call, known: true } as const) : admit(request, inEngine);
    });
  }

  async function runInEngine(call: CallRecord, engineTool: EngineTool): Promise<CallRecord> {
    const running = call.state === "running" ? call : await journal.start(call, null);
    const outcome = running && (await engineTool(call.id));
    if (!running || !outcome || outcome === "suspended") return running ?? call;
    return runner.record(running, { kind: "finished", text: outcome.text, failed: outcome.isError });
  }

  /** The earlier call that this one may have relied on, and that did not run. */
  function missedBy(call: CallRecord): CallSummary | undefined {
    return journal.order.notRunBefore(call).find((earlier) => {
      const { id, state, hold, tool } = earlier;
      // Whoever approves one call and declines another means just that.
      if (call.clearedBy === "person") {
        return (state === "refused" || state === "denied") && call.hold?.bound?.after.includes(id);
      }
      if (hold) return true;
      // An edit that does not apply is routine, and the file changes beside it can be undone.
      return mayChange(earlier) && !(state === "refused" && toolNamed(tool)?.serial && toolNamed(call.tool)?.serial);
    });
  }

  async function perform(call: CallRecord, examined?: Examination): Promise<CallRecord> {
    const examination = examined ?? (await examineCall(call));
    const verdict = masked(examination.kind === "valid" ? verdictOnCleared(call, examination, consent) : examination);
    if ("reason" in verdict) return journal.move(call, verdict.kind, { outcome: { text: verdict.reason } });
    if (examination.kind !== "valid") return call;
    const { message, effect } = examination;
    const missed = changesAnything(effect) && missedBy(call);
    if (missed) return withhold(call, missed);
    if (verdict.kind === "hold") return journal.move(call, "void", { hold: verdict.hold, message });
    return runner.run({ ...call, message }, examination);
  }

  const withhold = (call: CallRecord, missed: CallSummary): Promise<CallRecord> =>
    journal.move(call, "refuse", { outcome: { text: describeStop(missed) } });

  /**
   * A change runs once every call before it has settled, and stays as it is behind one that waits for a person. A read
   * lets the changes of its own reply finish, so that what was judged is what it reads. It stays only behind a waiting
   * change to what it reads.
   */
  async function runInOrder(call: CallRecord, examined: Extract<Examination, { kind: "valid" }>): Promise<CallRecord> {
    const { effect } = examined;
    const changes = changesAnything(effect);
    const underWay = journal.order
      .openBefore(call)
      .filter((earlier) => changes || (earlier.reply === call.reply && !earlier.inEngine && mayChange(earlier)))
      .flatMap(({ id }) => inFlight.get(id) ?? []);
    await Promise.all(underWay);
    if (changes && journal.order.openBefore(call).some(({ inEngine }) => !inEngine)) {
      const missed = missedBy(call);
      if (effect.kind === "write") waitingWrites.set(call.id, effect.path);
      return missed ? withhold(call, missed) : call;
    }
    if (effect.kind === "read") {
      const written = journal.order.openBefore(call).flatMap(({ id }) => waitingWrites.get(id) ?? []);
      if (written.some((path) => overlap(path, effect.path))) return call;
    }
    if (examined.implementation.serial) return serial.add(() => perform(call));
    return perform(call, underWay.length === 0 ? examined : undefined);
  }

  async function answer(request: CallRequest, engineTool?: EngineTool): Promise<CallAnswer> {
    const admitted = await findOrAdmit(request, engineTool !== undefined);
    let { call } = admitted;
    if (call.inEngine && engineTool && (call.state === "allowed" || call.state === "running")) {
      call = await runInEngine(call, engineTool);
    } else if (call.state === "allowed" && admitted.examination?.kind === "valid") {
      call = await runInOrder(call, admitted.examination);
    }
    const reply = answerOf(call);
    if (admitted.known || reply.kind === "suspended") return reply;

    const repeats = countRepeats(call);
    if (repeats >= LIMITS.executions.repeatsBeforeStop) parts.onLoop();
    if (repeats < LIMITS.executions.repeatsBeforeWarning) return reply;
    return { kind: "result", result: { ...reply.result, text: `${reply.result.text}\n\n${LOOP_WARNING}` } };
  }

  return {
    async call(request, engineTool) {
      parts.signal.throwIfAborted();
      const id = computeCallId(parts.sessionId, request);
      const answering = inFlight.get(id) ?? answer(request, engineTool).finally(() => inFlight.delete(id));
      inFlight.set(id, answering);
      return answering;
    },

    perform: (call) => perform(call),

    recover: async (call) => runner.recover(call, await examineCall(call)),

    async idle() {
      while (inFlight.size > 0) await Promise.allSettled(inFlight.values());
    },
  };
}

const LONGEST_CYCLE = 3;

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

/** Counts repeats of the same calls with the same results. Polling something that changes is no loop. */
export function createLoopWatch(): (call: CallRecord) => number {
  const recentByAgent = new Map<string | null, string[]>();
  return ({ parentCallId, tool, args, state, outcome, id }) => {
    const entry = digestOf([tool, args, state, outcome?.text.replaceAll(id, "")]);
    const recent = [...(recentByAgent.get(parentCallId) ?? []), entry].slice(
      -LONGEST_CYCLE * LIMITS.executions.repeatsBeforeStop,
    );
    recentByAgent.set(parentCallId, recent);
    return repeatsAtEnd(recent);
  };
}
