// The calls of one prompt: which of them join an earlier call, and which results the engine has received.
import type { CallAnswer, CallRequest, CallResult } from "../../domain/call.js";
import { pruneArguments } from "../../domain/call-arguments.js";
import { computeDigest } from "../../domain/ids.js";
import type { JsonObject } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { findToolTraits } from "../../tools/built-in.js";
import type { Turn } from "../port.js";
import type { ExternalState } from "./state.js";

const REPEATED =
  "You made this very call before, so it was not run again. This is its recorded result. If you do want a new run, call it once more.";

export const asRepeated = (result: CallResult): CallResult => ({ ...result, text: `${REPEATED}\n\n${result.text}` });

export interface EngineCall {
  tool: string;
  args: JsonObject;
  /** The engine's own id, if it has one that a repeated delivery keeps. */
  id?: string;
  /** Whether an answer would still reach the engine. */
  isListening?: () => boolean;
}

export interface SettledCall {
  request: CallRequest;
  result: CallResult;
}

export type CallTracker = ReturnType<typeof createCallTracker>;

export const isOfThisExecution = (turn: Turn, { key }: Pick<CallRequest, "key">): boolean =>
  key.startsWith(`${turn.executionId}/`);

const fingerprintCall = ({ tool, args }: Pick<CallRequest, "tool" | "args">): string =>
  computeDigest([tool, pruneArguments(args)]).slice(0, 24);

/** The calls that the conversation shows as held or interrupted, which invites a model to try them again. */
interface EarlierCalls {
  /** The results in the prompt. */
  told: readonly SettledCall[];
  /** Whether the prompt before was cut off. */
  wasCutOff: boolean;
  interrupted: ExternalState["interrupted"];
}

/** A repeat of a past call joins it, once: until the model moves on, or after a cut for the rest of the execution. */
export function createCallTracker(turn: Turn, promptNumber: number, past: EarlierCalls) {
  // A read is never joined: it is harmless to repeat, and its recorded result may be out of date.
  const told = past.told
    .filter(({ request }) => !findToolTraits(request.tool)?.readOnly)
    .map(({ request }) => [fingerprintCall(request), request.key] as const);
  const justTold = new Map(told);
  const interrupted = new Map([
    ...Object.entries(past.interrupted).filter(([, key]) => isOfThisExecution(turn, { key })),
    ...(past.wasCutOff ? told : []),
  ]);
  const unanswered = new Map<string, Promise<CallAnswer>>();
  const byEngineId = new Map<string, Promise<CallAnswer>>();
  const underWay = new Set<Promise<unknown>>();
  const unreceived = new Set<string>();
  const answered = new Set<string>();
  const received: string[] = [];
  let count = 0;
  let steps = 0;
  let movedOn = false;

  const prefix = `${turn.executionId}/${promptNumber}`;
  const begin = (request: Omit<CallRequest, "key">): Promise<CallAnswer> =>
    turn.call({ key: `${prefix}/${++count}`, reply: `${prefix}/step-${steps}`, ...request });

  function joinEarlier(fingerprint: string, { tool, args }: EngineCall): Promise<CallAnswer> | undefined {
    const key = justTold.get(fingerprint) ?? interrupted.get(fingerprint);
    if (key === undefined) return unanswered.get(fingerprint);
    justTold.delete(fingerprint);
    interrupted.delete(fingerprint);
    return turn
      .recall({ key, tool, args })
      .then((result) => (result ? { kind: "result", result: asRepeated(result) } : begin({ tool, args })));
  }

  async function make({ tool, args, id, isListening }: EngineCall, rationale: string | undefined): Promise<CallAnswer> {
    const fingerprint = fingerprintCall({ tool, args });
    const delivery = id && `${id} ${fingerprint}`;
    const joined = (delivery ? byEngineId.get(delivery) : undefined) ?? joinEarlier(fingerprint, { tool, args });
    const answering = joined ?? begin({ tool, args, rationale });
    unanswered.set(fingerprint, answering);
    if (delivery) byEngineId.set(delivery, answering);

    const answer = await answering;
    if (answer.kind === "suspended") return answer;
    const { callId } = answer.result;
    if (isListening?.() === false) {
      if (!answered.has(callId)) unreceived.add(callId);
    } else {
      if (unanswered.get(fingerprint) === answering) unanswered.delete(fingerprint);
      unreceived.delete(callId);
      answered.add(callId);
      movedOn ||= !joined;
    }
    return answer;
  }

  return {
    make(call: EngineCall, rationale: string | undefined): Promise<CallAnswer> {
      const making = make(call, rationale).finally(() => underWay.delete(making));
      underWay.add(making);
      return making;
    },
    /** The model was asked again. Unless a sub-agent is at work, it has seen every answer so far. */
    nextStep({ delegating }: { delegating: boolean }): void {
      steps++;
      if (delegating) return;
      // Once the model has acted on the prompt and seen something new, the same call is a new request.
      if (movedOn) justTold.clear();
      received.push(...answered);
      answered.clear();
    },
    /** The ids of the calls whose results are in the engine's main conversation. */
    received: () => received,
    /** The ids of the calls that were asked for, and whose result no answer has carried. */
    unreceived: () => [...unreceived],
    interrupted: () => Object.fromEntries([...interrupted].slice(-LIMITS.externalEngines.interruptedCalls)),
    isBusy: () => underWay.size > 0,
    async idle() {
      while (underWay.size > 0) await Promise.allSettled(underWay);
    },
  };
}
