// The calls of one prompt: which of them join an earlier call, and which results the engine has received.
import type { CallAnswer, CallRequest, CallResult } from "../../domain/call.js";
import { canonicalJson, type JsonObject } from "../../domain/json.js";
import type { Turn } from "../port.js";
import type { SettledCall } from "./prompt.js";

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
  isBusy(): boolean;
  idle(): Promise<void>;
}

export const isOfThisExecution = (turn: Turn, { key }: CallRequest): boolean => key.startsWith(`${turn.executionId}/`);

const likenessOf = ({ tool, args }: Pick<CallRequest, "tool" | "args">): string => canonicalJson([tool, args]);

/** `told` are the results in the prompt that a repeated call joins, once each. */
export function openCalls(turn: Turn, promptNumber: number, told: readonly SettledCall[]): Calls {
  // The conversation shows these as held or interrupted, which invites a model to try them again.
  const repeatable = new Map(
    told.filter(({ request }) => !LOOKS.has(request.tool)).map(({ request, result }) => [likenessOf(request), result]),
  );
  const unanswered = new Map<string, Promise<CallAnswer>>();
  const byEngineId = new Map<string, Promise<CallAnswer>>();
  const underWay = new Set<Promise<unknown>>();
  const unheard = new Set<string>();
  const answered = new Set<string>();
  const received: string[] = [];
  let count = 0;
  let movedOn = false;

  function join(likeness: string): Promise<CallAnswer> | undefined {
    const result = repeatable.get(likeness);
    if (!result) return unanswered.get(likeness);
    repeatable.delete(likeness);
    return Promise.resolve({ kind: "result", result: asRepeated(result) });
  }

  async function make({ tool, args, id, isHeard }: EngineCall, rationale: string | undefined): Promise<CallAnswer> {
    const likeness = likenessOf({ tool, args });
    const delivery = id && `${id} ${likeness}`;
    const joined = (delivery ? byEngineId.get(delivery) : undefined) ?? join(likeness);
    const answering =
      joined ?? turn.call({ key: `${turn.executionId}/${promptNumber}/${++count}`, tool, args, rationale });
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
      if (delegating) return;
      // Once the model has acted on the prompt and seen something new, the same call is a new wish.
      if (movedOn) repeatable.clear();
      received.push(...answered);
      answered.clear();
    },
    received: () => received,
    unheard: () => [...unheard],
    isBusy: () => underWay.size > 0,
    async idle() {
      while (underWay.size > 0) await Promise.allSettled(underWay);
    },
  };
}
