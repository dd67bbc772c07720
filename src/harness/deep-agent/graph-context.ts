import type { DelayedRetry, Turn } from "../port.js";
import type { TurnModels } from "../turn-models.js";
import type { Checkpoints } from "./checkpoints/open.js";

/** What the agents of one `runTurn` share. */
export interface GraphContext {
  turn: Turn;
  models: TurnModels;
  checkpoints: Checkpoints;
  work: WorkInFlight;
  /** The waits for which agents have been interrupted. */
  retries: DelayedRetry[];
}

/** LangGraph returns at the first error, while other nodes still run. This is how they are stopped and waited for. */
export class WorkInFlight {
  readonly #open = new Set<Promise<unknown>>();
  readonly #stopper = new AbortController();
  readonly #turnSignal: AbortSignal;
  readonly #onTurnAbort = (): void => this.#stopper.abort(this.#turnSignal.reason);
  readonly signal: AbortSignal = this.#stopper.signal;

  constructor(turnSignal: AbortSignal) {
    this.#turnSignal = turnSignal;
    if (turnSignal.aborted) this.#onTurnAbort();
    turnSignal.addEventListener("abort", this.#onTurnAbort);
  }

  async track<T>(work: () => Promise<T>): Promise<T> {
    this.signal.throwIfAborted();
    const running = work();
    this.#open.add(running);
    try {
      return await running;
    } finally {
      this.#open.delete(running);
    }
  }

  /** Lets nothing more begin, ends model requests, and waits for the calls that are under way. */
  async stop(): Promise<void> {
    this.#turnSignal.removeEventListener("abort", this.#onTurnAbort);
    this.#stopper.abort(new Error("The turn has ended."));
    await Promise.allSettled(this.#open);
  }
}
