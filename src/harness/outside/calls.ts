// The calls of one prompt: which of them join an earlier call, and which results the engine has received.
import type { CallAnswer, CallRequest, CallResult } from "../../domain/call.js";
import { digestOf } from "../../domain/ids.js";
import type { JsonObject } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import type { Turn } from "../port.js";
import type { SettledCall } from "./prompt.js";
import type { OutsideState } from "./state.js";

/** A second look changes nothing, and the recorded one may be out of date. */
const LOOKS = new Set(["ls", "read_file", "glob", "grep", "read_output"]);

const REPEATED =
  "You made this very call before, so it was not run again. This is its recorded result. If you do want a new run, call it once more.";

export const asRepeated = (result: CallResult): CallResult => ({ ...result, text: `${REPEATED}\n\n${result.text}` });

export interface EngineCall {
  tool: string;
  args: JsonObject;
  /** The engine's own id, if it has one that a repeated delivery keeps. */
  id?: string | undefined;
  /** Whether an answer would still reach the engine. */
  isHeard?: (() => boolean) | undefined;
}

export interface Calls {
  make(call: EngineCall, rationale: string | undefined): Promise<CallAnswer>;
  /** The model was asked again. Unless a sub-agent is at work, it has seen every answer so far. */
  nextStep(options: { delegating: boolean }): void;
  /** The ids of the calls whose results are in the engine's main conversation. */
  received(): string[];
  /** The ids of the calls that were asked for, and whose result no answer has carried. */
  unheard(): string[];
  interrupted(): OutsideState["interrupted"];
  isBusy(): boolean;
  idle(): Promise<void>;
}

export const isOfThisExecution = (turn: Turn, { key }: Pick<CallRequest, "key">): boolean =>
  key.startsWith(`${turn.executionId}/`);

const likenessOf = ({ tool, args }: Pick<CallRequest, "tool" | "args">): string => digestOf([tool, args]).slice(0, 24);

/** The calls that the conversation shows as held or interrupted, which invites a model to try them again. */
interface Past {
  /** The results in the prompt. */
  told: readonly SettledCall[];
  /** Whether the prompt before was cut off. */
  wasCutOff: boolean;
  interrupted: OutsideState["interrupted"];
}

/** A repeat of a past call joins it, once: until the model moves on, or after a cut for the rest of the execution. */
export function openCalls(turn: Turn, promptNumber: number, past: Past): Calls {
  const told = past.told
    .filter(({ request }) => !LOOKS.has(request.tool))
    .map(({ request }) => [likenessOf(request), request.key] as const);
  const justTold = new Map(told);
  const interrupted = new Map([
    ...Object.entries(past.interrupted).filter(([, key]) => isOfThisExecution(turn, { key })),
    ...(past.wasCutOff ? told : []),
  ]);
  const unanswered = new Map<string, Promise<CallAnswer>>();
  const byEngineId = new Map<string, Promise<CallAnswer>>();
  const underWay = new Set<Promise<unknown>>();
  const unheard = new Set<string>();
  const answered = new Set<string>();
  const received: string[] = [];
  let count = 0;
  let steps = 0;
  let movedOn = false;

  const prefix = `${turn.executionId}/${promptNumber}`;
  const begin = (request: Omit<CallRequest, "key">): Promise<CallAnswer> =>
    turn.call({ key: `${prefix}/${++count}`, reply: `${prefix}/step-${steps}`, ...request });

  function join(likeness: string, { tool, args }: EngineCall): Promise<CallAnswer> | undefined {
    const key = justTold.get(likeness) ?? interrupted.get(likeness);
    if (key === undefined) return unanswered.get(likeness);
    justTold.delete(likeness);
    interrupted.delete(likeness);
    return turn
      .recall({ key, tool, args })
      .then((result) => (result ? { kind: "result", result: asRepeated(result) } : begin({ tool, args })));
  }

  async function make({ tool, args, id, isHeard }: EngineCall, rationale: string | undefined): Promise<CallAnswer> {
    const likeness = likenessOf({ tool, args });
    const delivery = id && `${id} ${likeness}`;
    const joined = (delivery ? byEngineId.get(delivery) : undefined) ?? join(likeness, { tool, args });
    const answering = joined ?? begin({ tool, args, rationale });
    unanswered.set(likeness, answering);
    if (delivery) byEngineId.set(delivery, answering);

    const answer = await answering;
    if (answer.kind === "suspended") return answer;
    const { callId } = answer.result;
    if (isHeard?.() === false) {
      if (!answered.has(callId)) unheard.add(callId);
    } else {
      if (unanswered.get(likeness) === answering) unanswered.delete(likeness);
      unheard.delete(callId);
      answered.add(callId);
      movedOn ||= !joined;
    }
    return answer;
  }

  return {
    make(call, rationale) {
      const making = make(call, rationale).finally(() => underWay.delete(making));
      underWay.add(making);
      return making;
    },
    nextStep({ delegating }) {
      steps++;
      if (delegating) return;
      // Once the model has acted on the prompt and seen something new, the same call is a new wish.
      if (movedOn) justTold.clear();
      received.push(...answered);
      answered.clear();
    },
    received: () => received,
    unheard: () => [...unheard],
    interrupted: () => Object.fromEntries([...interrupted].slice(-LIMITS.outsideEngines.interruptedCalls)),
    isBusy: () => underWay.size > 0,
    async idle() {
      while (underWay.size > 0) await Promise.allSettled(underWay);
    },
  };
}
