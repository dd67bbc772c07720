/** Every error code, with the HTTP status it is answered with. Codes are stable; messages are not. */
export const ERROR_STATUS = {
  invalid_request: 400,
  invalid_agent: 400,
  invalid_policy: 400,
  invalid_config: 400,
  invalid_arguments: 400,
  invalid_workspace: 400,
  ambiguous_id: 400,
  unknown_provider: 400,
  missing_key: 400,
  missing_secret: 400,
  unknown_harness: 400,
  unauthorized: 401,
  forbidden: 403,
  denied_by_policy: 403,
  not_found: 404,
  method_not_allowed: 405,
  conflict: 409,
  binding_mismatch: 409,
  offer_closed: 409,
  approve_all_refused: 409,
  execution_ended: 409,
  idempotency_conflict: 409,
  discard_conflict: 409,
  too_large: 413,
  unsupported_media_type: 415,
  internal: 500,
  unsupported_platform: 500,
  store_too_new: 500,
  store_restored: 500,
  port_in_use: 500,
  stack_failed: 500,
  temporal_missing: 500,
  git_missing: 500,
  checkpoint_missing: 500,
  checkpoint_corrupt: 500,
  workspace_missing: 500,
  workspace_locked: 500,
  clone_failed: 500,
  snapshot_failed: 500,
  sandbox_unavailable: 500,
  recovery_exhausted: 500,
  lease_lost: 500,
  gate_unverified: 500,
  harness_not_installed: 500,
  harness_gone: 500,
  invalid_plugin: 500,
  plugin_load_failed: 500,
  plugin_incompatible: 500,
  registry_closed: 500,
  engine_failed: 500,
  engine_stalled: 500,
  invalid_output: 500,
  step_limit: 500,
  cost_limit: 500,
  time_limit: 500,
  loop_detected: 500,
  model_auth: 502,
  model_rejected: 502,
  model_unavailable: 502,
  context_overflow: 502,
  push_failed: 502,
  unreachable: 503,
  temporal_unreachable: 503,
  store_busy: 503,
  disk_full: 507,
} as const;

export type ErrorCode = keyof typeof ERROR_STATUS;

/** An error as it is stored and sent. */
export interface Failure {
  code: ErrorCode;
  message: string;
}

/** A failure that a person can act on: the message says what happened and what to do. */
export class HoldfastError extends Error implements Failure {
  override readonly name: string = "HoldfastError";

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` that Node and database drivers put on their errors. */
export function systemCodeOf(error: unknown): string | undefined {
  if (typeof error !== "object" || error === null || !("code" in error)) return undefined;
  return typeof error.code === "string" ? error.code : undefined;
}

const DISK_FULL_CODES = new Set(["ENOSPC", "EDQUOT", "SQLITE_FULL"]);

/** Finds the known cause of an error, however many libraries have wrapped it. */
export function failureOf(error: unknown): Failure {
  for (let cause = error, depth = 0; cause instanceof Error && depth < 16; cause = cause.cause, depth++) {
    if (cause instanceof HoldfastError) return { code: cause.code, message: cause.message };
    if (DISK_FULL_CODES.has(systemCodeOf(cause) ?? "")) {
      return { code: "disk_full", message: `The disk is full (${cause.message}); free some space and try again.` };
    }
  }
  return { code: "internal", message: messageOf(error) };
}
