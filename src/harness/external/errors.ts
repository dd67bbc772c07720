import { type ErrorCode, HoldfastError } from "../../domain/errors.js";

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
