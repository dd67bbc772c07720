// What the kit and its worker process say to each other.
import type { RunnerConfigInput } from "../../config/runner-config.js";
import type { Failure } from "../../domain/errors.js";
import type { HarnessCapabilities } from "../../harness/port.js";

export interface WorkerStart {
  moduleUrl: string;
  harness: string;
  config: RunnerConfigInput;
  stopMs: number;
}

/** An awkward moment at which the turn is aborted: as the adapter is handed it, or as the adapter makes a call. */
export type Trip = "start" | "call";

export type Order =
  | ({ kind: "start" } & WorkerStart)
  | { kind: "turn"; executionId: string; trip?: Trip }
  | { kind: "abort"; executionId: string }
  | { kind: "shutdown" };

export interface Reply {
  capabilities?: HarnessCapabilities;
  failure?: Failure;
}

export type WorkerMessage = ({ kind: "reply"; id: number } & Reply) | { kind: "breach"; breach: string };
