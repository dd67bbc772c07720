/**
 * What a worker and the supervisor that it started say over their private channel. Every other worker follows a
 * command through its claim and spool, so there is no socket to find, guard or keep compatible.
 */
import type { Failure } from "../domain/errors.js";
import type { RunAddress } from "./claim.js";

/** The two can differ when the package is upgraded under a running worker. */
export const PROTOCOL_VERSION = 1;

export interface Launch {
  executionId: string;
  argv: string[];
  cwd: string;
  environment: Record<string, string>;
  /** Values to hide, by name, before output reaches the disk. */
  masked: Record<string, string>;
  timeoutMs: number;
}

export interface StartRequest extends Launch {
  id: number;
  run: RunAddress;
}

export type SupervisorMessage =
  | { kind: "ready"; version: number }
  /** The supervisor has done all that it will to start the run. The claim says what came of that. */
  | { kind: "handled"; id: number; failure?: Failure }
  | { kind: "ended"; id: number };
