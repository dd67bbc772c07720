// An external engine has a loop and a conversation of its own. It cannot wait for a person, and gives no stable call id.
import type { CallResult, Media } from "../../domain/call.js";
import { type ErrorCode, HoldfastError } from "../../domain/errors.js";
import type { JsonObject } from "../../domain/json.js";
import type { Turn } from "../port.js";

export interface ExternalEngine {
  /** Stored with the session: its conversation cannot move to another engine. */
  name: string;
  /** Whether it has a place for `turn.instructions`. If not, they go into a prompt. */
  takesInstructions: boolean;
  /** Whether it reports its model requests to the exchange. If not, they are inferred from its calls. */
  reportsSteps: boolean;
  /** Starts the engine, and creates or loads its conversation. */
  open(context: EngineContext): Promise<EngineThread>;
}

export interface EngineContext {
  turn: Turn;
  exchange: Exchange;
  /** Where the engine keeps its conversation. The path changes after a crash; the content stays. */
  stateDir: string;
  /** A working directory without any project's settings. Its path never changes. */
  emptyDir: string;
  /** False while the engine may never have stored the thread, so that a new one can take its place. */
  mustResume: boolean;
  /** Registers what to release when the prompt is over, however it ends. The last is released first. */
  defer(release: () => Promise<void> | void): void;
}

export interface Prompt {
  text: string;
  images: Media[];
}

/** `stopped`: cancelled, with the conversation so far stored. `dropped`: cancelled, with no such promise. */
export type PromptEnd = "finished" | "stopped" | "dropped";

export interface EngineThread {
  id: string;
  /** Runs the engine's loop, and cancels it when `exchange.stopping` aborts. */
  prompt(prompt: Prompt): Promise<PromptEnd>;
}

/** A failure that another turn may get past. */
export class RetryableEngineError extends HoldfastError {
  constructor(
    code: ErrorCode,
    message: string,
    /** How long the service asked us to wait. */
    readonly retryAfterMs?: number,
  ) {
    super(code, message);
  }
}

export function gateUnverified(engine: string, what: string): HoldfastError {
  return new HoldfastError(
    "gate_unverified",
    `${engine} ${what}, which Holdfast cannot gate, so it was stopped; use the version and settings in docs/engines.md.`,
  );
}

export function conversationMissing(engine: string, detail: string): HoldfastError {
  return new HoldfastError(
    "checkpoint_missing",
    `${engine} no longer has this session's conversation (${detail}); restore the home from a backup, or start a new session.`,
  );
}

export interface EngineCall {
  tool: string;
  args: JsonObject;
  /** The engine's own id, if it has one that a repeated delivery keeps. */
  id?: string | undefined;
  /** Whether an answer would still reach the engine. */
  isListening?: (() => boolean) | undefined;
}

export type ToolReply = Omit<CallResult, "callId">;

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
  reportStep(): Promise<void>;
  addText(text: string): void;
  /** What the model says from here on is a new message. */
  endMessage(): void;
  /** Reports whether any sub-agent is at work. What it learns is lost to the main conversation if it is cut off. */
  setDelegating(delegating: boolean): void;
  /** Reports a sign of life, which restarts the stall timeout. */
  touch(): void;
  fail(error: unknown): void;
}
