// One prompt of an external engine, as the turn sees it: steps, words, calls, and the point at which it must stop.
import type { CallResult } from "../../domain/call.js";
import { HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import type { Note, Turn } from "../port.js";
import type { CallTracker, EngineCall } from "./calls.js";
import type { Lifetime } from "./lifetime.js";

export type ToolReply = Omit<CallResult, "callId">;

const HELD: ToolReply = {
  isError: false,
  text: "This call is held, and has not run yet. End your turn now, without further calls. Its result comes in the next message.",
};
const TOO_LATE: ToolReply = {
  isError: true,
  text: "This call did not run, because a message is waiting for you. End your turn now. Make the call afterwards if you still need it.",
};
const TOO_MANY: ToolReply = {
  isError: true,
  text: `This call did not run, because a reply can make ${LIMITS.executions.callsPerReply} calls. Make it again if you still need it.`,
};
const ENDLESS_MESSAGE = `The engine sent a message of over ${LIMITS.externalEngines.messageChars} characters; set an output limit on its model.`;

interface ExchangeOptions {
  turn: Turn;
  calls: CallTracker;
  promptNumber: number;
  /** The notes that the prompt carries. */
  notes: readonly Note[];
  reportsSteps: boolean;
  lifetime: Lifetime;
}

interface Progress {
  /** `suspended`: a held call or a pause. `new-input`: something that only another prompt can tell the engine. */
  halt?: "suspended" | "new-input";
  /** Whether the model has answered the prompt with anything at all. */
  responded: boolean;
  /** The model's latest message. */
  text: string;
  /** The steps of this prompt that have begun. */
  steps: number;
}

export type Exchange = ReturnType<typeof openExchange>;

/** What an engine's adapter reports to, and asks of, the turn. */
export function openExchange({ turn, calls, promptNumber, notes, reportsSteps, lifetime }: ExchangeOptions) {
  const { signal, abort: fail, touch } = lifetime;
  const stopping = new AbortController();
  const progress: Progress = { responded: false, text: "", steps: 0 };
  let messages = 0;
  let messageIsOpen = false;
  let delegating = false;
  // Only what the model said beside a call: an approver must not read the reason for an earlier one.
  let rationale = "";
  let repliedSinceStep = false;
  let stepsPastHalt = 0;
  let callsInStep = 0;
  let charsInStep = 0;
  let stepping: Promise<unknown> = Promise.resolve();

  const needsNewPrompt = async (): Promise<boolean> =>
    (calls.unreceived().length > 0 && !calls.isBusy()) ||
    (await turn.notes()).some(({ id }) => !notes.some((told) => told.id === id));

  const stop = (): void => void calls.idle().then(() => stopping.abort());

  /** `grace` is how many model requests may follow a halt, so that the engine can end its turn by itself. */
  function step(grace: number): Promise<boolean> {
    touch();
    repliedSinceStep = false;
    [callsInStep, charsInStep] = [0, 0];
    progress.steps++;
    if (reportsSteps) [rationale, messageIsOpen] = ["", false];
    if (!stopping.signal.aborted) calls.nextStep({ delegating });
    const stepped = stepping
      .then(async () => {
        signal.throwIfAborted();
        if (!progress.halt && (await needsNewPrompt())) progress.halt ??= "new-input";
        if ((!progress.halt || grace > 0) && (await turn.beginStep()) === "suspended") progress.halt = "suspended";
        if (progress.halt && ++stepsPastHalt > grace) stop();
        return !progress.halt;
      })
      .catch((error: unknown) => {
        fail(error);
        return false;
      });
    stepping = stepped;
    return stepped;
  }

  async function call(engineCall: EngineCall): Promise<ToolReply> {
    progress.responded = true;
    if (!reportsSteps && repliedSinceStep) void step(LIMITS.externalEngines.stepsAfterHold);
    await stepping;
    signal.throwIfAborted();
    try {
      if (stepsPastHalt >= LIMITS.externalEngines.stepsAfterHold) stop();
      if (stepsPastHalt > 0) return TOO_LATE;
      if (++callsInStep > LIMITS.executions.callsPerReply) return TOO_MANY;
      const answer = await calls.make(engineCall, rationale.trim() || undefined);
      if (answer.kind === "result") return answer.result;
      progress.halt = "suspended";
      return HELD;
    } catch (error) {
      fail(error);
      throw error;
    } finally {
      repliedSinceStep = true;
      if (!reportsSteps) rationale = "";
      touch();
    }
  }

  return {
    progress: progress as Readonly<Progress>,
    /** Aborts when the prompt is to be cancelled in good order. */
    stopping: stopping.signal,
    signal,
    touch,
    fail,
    call,
    /** For a model request that can still be held back. At `false`, it must not be sent. */
    mayStep: () => step(0),
    /** For a model request that is already under way. */
    reportStep: () => step(LIMITS.externalEngines.stepsAfterHold),
    addText(text: string): void {
      touch();
      if (!text || signal.aborted) return;
      charsInStep += text.length;
      if (charsInStep > LIMITS.externalEngines.messageChars) {
        fail(new HoldfastError("model_rejected", ENDLESS_MESSAGE));
        return;
      }
      if (!messageIsOpen) {
        messages++;
        progress.text = "";
      }
      messageIsOpen = progress.responded = true;
      progress.text += text;
      rationale = progress.text;
      turn.emit({ type: "text.delta", message_id: `${promptNumber}.${messages}`, text });
    },
    /** What the model says from here on is a new message. */
    endMessage(): void {
      messageIsOpen = false;
    },
    /** Reports whether any sub-agent is at work. What it learns is lost to the main conversation if it is cut off. */
    setDelegating(now: boolean): void {
      delegating = now;
    },
  };
}
