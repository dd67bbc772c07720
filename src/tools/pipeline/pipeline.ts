// The one path of every tool call: validate, policy, journal, run, bound the result.

import { type CallAnswer, type CallRequest, type EngineTool, isSettled } from "../../domain/call.js";
import { resultOf } from "../../domain/call-result.js";
import { createQueue } from "../../domain/queue.js";
import { argsToRun, type CallRecord } from "../../domain/records.js";
import { headOf } from "../../domain/text.js";
import type { Tool } from "../tool.js";
import { type Examination, examine } from "./examine.js";
import { callIdOf } from "./journal.js";
import { createLoopWatch, STOP_AT_REPEATS, WARN_AT_REPEATS } from "./loop-watch.js";
import { createRunner, type RunnerParts } from "./runner.js";
import { type Consent, type Verdict, verdictOnCleared, verdictOnRequest } from "./verdict.js";

interface PipelineParts extends RunnerParts {
  sessionId: string;
  tools(): readonly Tool[];
  consent: Consent;
  onLoop(): void;
}

export interface Pipeline {
  /** Answers an engine. */
  call(request: CallRequest, engineTool?: EngineTool): Promise<CallAnswer>;
  /** Runs a call that was cleared in an earlier turn. */
  perform(call: CallRecord): Promise<CallRecord>;
  /** Re-attaches to a call that an earlier turn left running. Never starts it. */
  recover(call: CallRecord): Promise<CallRecord>;
  /** Resolves when no request is being worked on. */
  idle(): Promise<void>;
}

const SUSPENDED: CallAnswer = { kind: "suspended" };
const LOOP_WARNING = `Warning: you have made the same calls with the same results ${WARN_AT_REPEATS} times or more. Do something else; at ${STOP_AT_REPEATS} the run is stopped.`;

const answerOf = (call: CallRecord): CallAnswer =>
  isSettled(call.state) ? { kind: "result", result: resultOf(call) } : SUSPENDED;

export function createPipeline(parts: PipelineParts): Pipeline {
  const { journal, policy, consent, mask } = parts;
  const runner = createRunner(parts);
  const countRepeats = createLoopWatch();
  const inFlight = new Map<string, Promise<CallAnswer>>();
  const admissions = createQueue();
  const lanes = createQueue();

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

  async function perform(call: CallRecord): Promise<CallRecord> {
    const examination = await examineCall(call);
    const verdict = masked(examination.kind === "valid" ? verdictOnCleared(call, examination, consent) : examination);
    const message = examination.kind === "valid" ? examination.message : call.message;
    if (verdict.kind === "hold") return journal.move(call, "void", { hold: verdict.hold, message });
    if ("reason" in verdict) return journal.move(call, verdict.kind, { outcome: { text: verdict.reason } });
    return examination.kind === "valid" ? runner.run({ ...call, message }, examination) : call;
  }

  /** One agent's commands run in the order that it gave. A write is examined again once the one before it is done. */
  function inLane(call: CallRecord, examined: Extract<Examination, { kind: "valid" }>): Promise<CallRecord> {
    if (examined.implementation.serial) return lanes.add(() => perform(call), "serial");
    if (examined.effect.kind !== "shell") return runner.run(call, examined);
    return lanes.add(() => runner.run(call, examined), `shell of ${call.parentCallId}`);
  }

  async function answer(request: CallRequest, engineTool?: EngineTool): Promise<CallAnswer> {
    const admitted = await findOrAdmit(request, engineTool !== undefined);
    let { call } = admitted;
    if (call.inEngine && engineTool && (call.state === "allowed" || call.state === "running")) {
      call = await runInEngine(call, engineTool);
    } else if (call.state === "allowed" && admitted.examination?.kind === "valid") {
      call = await inLane(call, admitted.examination);
    }
    const reply = answerOf(call);
    if (admitted.known || reply.kind === "suspended") return reply;

    const repeats = countRepeats(call);
    if (repeats >= STOP_AT_REPEATS) parts.onLoop();
    if (repeats < WARN_AT_REPEATS) return reply;
    return { kind: "result", result: { ...reply.result, text: `${reply.result.text}\n\n${LOOP_WARNING}` } };
  }

  return {
    async call(request, engineTool) {
      parts.signal.throwIfAborted();
      const id = callIdOf(parts.sessionId, request);
      const answering = inFlight.get(id) ?? answer(request, engineTool).finally(() => inFlight.delete(id));
      inFlight.set(id, answering);
      return answering;
    },

    async perform(call) {
      const examination = await examineCall(call);
      const isCommand = examination.kind === "valid" && examination.effect.kind === "shell";
      return lanes.add(() => perform(call), isCommand ? `shell of ${call.parentCallId}` : "serial");
    },

    recover: async (call) => runner.recover(call, await examineCall(call)),

    async idle() {
      while (inFlight.size > 0) await Promise.allSettled(inFlight.values());
    },
  };
}
