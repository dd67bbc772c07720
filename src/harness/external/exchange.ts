// One prompt of an external engine, as the turn sees it: steps, words, calls, and the point at which it must stop.
import { LIMITS } from "../../domain/limits.js";
import type { Note, Turn } from "../port.js";
import type { CallTracker } from "./calls.js";
import type { EngineCall, Exchange, ToolReply } from "./engine.js";
import type { Lifetime } from "./lifetime.js";

const HELD: ToolReply = {
  isError: false,
  text: "This call is held, and has not run yet. End your turn now, without further calls. Its result comes in the next message.",
};
const TOO_LATE: ToolReply = {
  isError: true,
  text: "This call did not run, because a message is waiting for you. End your turn now. Make the call afterwards if you still need it.",
};

/** `suspended`: a held call or a pause. `new-input`: something that only another prompt can tell the engine. */
type HaltReason = "suspended" | "new-input";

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
  halt: HaltReason | undefined;
  /** Whether the model has answered the prompt with anything at all. */
  responded: boolean;
  /** The model's latest message. */
  text: string;
}

export function openExchange(options: ExchangeOptions): { exchange: Exchange; progress: Readonly<Progress> } {
  const { turn, calls } = options;
  const { signal, abort: fail, touch } = options.lifetime;
  const stopping = new AbortController();
  const progress: Progress = { halt: undefined, responded: false, text: "" };
  let messages = 0;
  let messageIsOpen = false;
  let delegating = false;
  // Only what the model said beside a call: an approver must not read the reason for an earlier one.
  let rationale = "";
  let repliedSinceStep = false;
  let stepsPastHalt = 0;
  let stepping: Promise<unknown> = Promise.resolve();

  const needsNewPrompt = async (): Promise<boolean> =>
    (calls.unreceived().length > 0 && !calls.isBusy()) ||
    (await turn.notes()).some(({ id }) => !options.notes.some((told) => told.id === id));

  const stop = (): void => void calls.idle().then(() => stopping.abort());

  /** `grace` is how many model requests may follow a halt, so that the engine can end its turn by itself. */
  function step(grace: number): Promise<boolean> {
    touch();
    repliedSinceStep = false;
    if (options.reportsSteps) [rationale, messageIsOpen] = ["", false];
    if (!stopping.signal.aborted) calls.nextStep({ delegating });
    const stepped = stepping.then(async () => {
      signal.throwIfAborted();
      if (!progress.halt && (await needsNewPrompt())) progress.halt ??= "new-input";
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
    if (!options.reportsSteps && repliedSinceStep) void step(LIMITS.externalEngines.stepsAfterHold);
    await stepping;
    signal.throwIfAborted();
    try {
      if (stepsPastHalt >= LIMITS.externalEngines.stepsAfterHold) stop();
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
      if (!options.reportsSteps) rationale = "";
      touch();
    }
  }

  const exchange: Exchange = {
    stopping: stopping.signal,
    signal,
    call,
    mayStep: () => step(0),
    reportStep: async () => void (await step(LIMITS.externalEngines.stepsAfterHold)),
    addText(text) {
      touch();
      if (!text || signal.aborted) return;
      if (!messageIsOpen) {
        messages++;
        progress.text = "";
      }
      messageIsOpen = progress.responded = true;
      progress.text += text;
      rationale = progress.text;
      turn.emit({ type: "text.delta", message_id: `${options.promptNumber}.${messages}`, text });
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
