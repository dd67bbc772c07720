// What a process tells its metrics and traces. Nothing here may carry a prompt, an argument or an output.
import type { ModelUsage } from "../domain/schemas.js";

export type Operation =
  | { kind: "turn"; harness: string; sessionId: string; executionId: string; agentId: string; turnSeq: number }
  | { kind: "model_request"; provider: string; model: string; baseUrl: string }
  | { kind: "tool_run"; tool: string; callId: string };

export type Fact =
  | { kind: "usage"; usage: ModelUsage }
  /** A turn took over from one that was cut off. */
  | { kind: "recovery" }
  | { kind: "unknown_outcome" }
  /** The operation under way has failed without throwing. */
  | { kind: "failure"; code: string };

export interface Observer {
  around<Result>(operation: Operation, work: () => Promise<Result>): Promise<Result>;
  note(fact: Fact): void;
}

const observers = new Set<Observer>();

/** For a composition root. Returns what removes the observer again. */
export function addObserver(observer: Observer): () => void {
  observers.add(observer);
  return () => observers.delete(observer);
}

export function observed<Result>(operation: Operation, work: () => Promise<Result>): Promise<Result> {
  let wrapped = work;
  for (const observer of observers) {
    const inner = wrapped;
    wrapped = () => observer.around(operation, inner);
  }
  return wrapped();
}

export function noteFact(fact: Fact): void {
  for (const observer of observers) observer.note(fact);
}
