// One prompt of an outside engine, as the turn sees it: steps, words, calls, and the point at which it must stop.
import type { CallResult } from "../../domain/call.js";
import { LIMITS } from "../../domain/limits.js";
import type { Note, Turn } from "../port.js";
import type { Calls, EngineCall } from "./calls.js";

export type ToolReply = Omit<CallResult, "callId">;

const HELD: ToolReply = {
  isError: false,
  text: "This call is held, and has not run yet. End your turn now, without further calls. Its result comes in the next message.",
};
const TOO_LATE: ToolReply = {
  isError: true,
  text: "This call did not run, because a message is waiting for you. End your turn now. Make the call afterwards if you still need it.",
};

/** `suspended`: a held call or a pause. `news`: something that only another prompt can tell the engine. */
type Halt = "suspended" | "news";

/** What an engine's adapter reports to, and asks of, the turn. */
export interface Exchange {
  /** Aborts when the prompt is to be cancelled in good order. */
  readonly stopping: AbortSignal;
  /** Aborts when the engine must go at once, with the cause as its reason. */
  readonly signal: AbortSignal;
  call(call: EngineCall): Promise<ToolReply>;
  /** For a model request that can still be held back. At `false`, it must not be sent. */
  mayStep(): Promise<boolean>;
  /** For a model request that is already under way. */
  stepped(): Promise<void>;
  say(text: string): void;
  /** What the model says from here on is a new message. */
  endMessage(): void;
  /** Reports whether any sub-agent is at work. What it learns is lost to the main conversation if it is cut off. */
  setDelegating(delegating: boolean): void;
  /** Any sign of life. */
  touch(): void;
  fail(error: unknown): void;
}

interface ExchangeParts {
  turn: Turn;
  calls: Calls;
  promptNumber: number;
  /** The notes that the prompt carries. */
  notes: readonly Note[];
  reportsSteps: boolean;
  life: AbortController;
  touch(): void;
}

interface Progress {
  halt: Halt | undefined;
  /** Whether the model has answered the prompt with anything at all. */
  responded: boolean;
  /** The model's latest message. */
  text: string;
}

export function openExchange(parts: ExchangeParts): { exchange: Exchange; progress: Readonly<Progress> } {
  const { turn, calls, life, touch } = parts;
  const stopping = new AbortController();
  const progress: Progress = { halt: undefined, responded: false, text: "" };
  const fail = (error: unknown): void => life.abort(error);
  let messages = 0;
  let messageIsOpen = false;
  let delegating = false;
  // Only what the model said beside a call: an approver must not read the reason for an earlier one.
  let rationale = "";
  let repliedSinceStep = false;
  let stepsPastHalt = 0;
  let stepping: Promise<unknown> = Promise.resolve();

  const hasNews = async (): Promise<boolean> =>
    (calls.unheard().length > 0 && !calls.isBusy()) ||
    (await turn.notes()).some(({ id }) => !parts.notes.some((told) => told.id === id));

  const stop = (): void => void calls.idle().then(() => stopping.abort());

  /** `grace` is how many model requests may follow a halt, so that the engine can end its turn by itself. */
  function step(grace: number): Promise<boolean> {
    touch();
    repliedSinceStep = false;
    if (parts.reportsSteps) [rationale, messageIsOpen] = ["", false];
    if (!stopping.signal.aborted) calls.nextStep({ delegating });
    const stepped = stepping.then(async () => {
      life.signal.throwIfAborted();
      if (!progress.halt && (await hasNews())) progress.halt ??= "news";
      if ((!progress.halt || grace > 0) && (await turn.beginStep()) === "suspended") progress.halt = "suspended";
      if (!progress.halt) return true;
      if (++stepsPastHalt > grace) stop();
      return false;
    });
    const settled = stepped.catch((error: unknown) => {
      fail(error);
      return false;
    });
    stepping = settled;
    return settled;
  }

  async function call(engineCall: EngineCall): Promise<ToolReply> {
    progress.responded = true;
    if (!parts.reportsSteps && repliedSinceStep) void step(LIMITS.outsideEngines.stepsAfterHold);
    await stepping;
    life.signal.throwIfAborted();
    try {
      if (stepsPastHalt >= LIMITS.outsideEngines.stepsAfterHold) stop();
      if (stepsPastHalt > 0) return TOO_LATE;
      const answer = await calls.make(engineCall, rationale.trim() || undefined);
      if (answer.kind === "result") return answer.result;
      progress.halt = "suspended";
      return HELD;
    } catch (error) {
      fail(error);
      throw error;
    } finally {
      repliedSinceStep = true;
      if (!parts.reportsSteps) rationale = "";
      touch();
    }
  }

  const exchange: Exchange = {
    stopping: stopping.signal,
    signal: life.signal,
    call,
    mayStep: () => step(0),
    stepped: async () => void (await step(LIMITS.outsideEngines.stepsAfterHold)),
    say(text) {
      touch();
      if (!text || life.signal.aborted) return;
      if (!messageIsOpen) {
        messages++;
        progress.text = "";
      }
      messageIsOpen = progress.responded = true;
      progress.text += text;
      rationale = progress.text;
      turn.emit({ type: "text.delta", message_id: `${parts.promptNumber}.${messages}`, text });
    },
    endMessage() {
      messageIsOpen = false;
    },
    setDelegating(now) {
      delegating = now;
    },
    touch,
    fail,
  };
  return { exchange, progress };
}
