// An external engine has a loop and a conversation of its own. It cannot wait for a person, and gives no stable call id.
import type { Media } from "../../domain/call.js";
import type { Turn } from "../port.js";
import type { Exchange } from "./exchange.js";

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
