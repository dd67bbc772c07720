/** Every error code, with its HTTP status and its meaning. Codes are stable; messages are not. */
export const ERRORS = {
  invalid_request: [400, "The request is malformed, or a field is not valid."],
  invalid_agent: [400, "The agent's definition is not valid."],
  invalid_policy: [400, "A policy, or one of its rules, is not valid."],
  invalid_config: [400, "A variable, a configuration key or config.yaml is not valid."],
  invalid_arguments: [400, "The edited arguments do not fit the tool."],
  invalid_workspace: [400, "That directory cannot be a workspace."],
  ambiguous_id: [400, "The prefix or name matches more than one thing."],
  unknown_provider: [400, "The model's name has no known provider."],
  missing_key: [400, "The key for the model or the engine is not set."],
  missing_secret: [400, "The agent needs a secret that its instance does not have."],
  unknown_harness: [400, "No installed harness has that name."],
  unauthorized: [401, "The token is missing, unknown, expired or revoked."],
  sign_in_failed: [403, "The identity provider did not confirm the person, or they have no role."],
  forbidden: [403, "The caller's role, origin or process may not do this."],
  denied_by_policy: [403, "Policy denies the edited call or the MCP server."],
  not_found: [404, "There is no such route or thing."],
  method_not_allowed: [405, "The route does not take this method."],
  request_timeout: [408, "The request's body came too slowly."],
  conflict: [409, "The request does not fit the present state."],
  binding_mismatch: [409, "The decision quotes a binding that is not the approval's."],
  offer_closed: [409, "The approval is no longer pending."],
  approve_all_refused: [409, "This call needs a decision of its own."],
  execution_ended: [409, "The execution has already ended."],
  idempotency_conflict: [409, "The Idempotency-Key was used for a different request."],
  apply_conflict: [409, "A worktree's changes conflict with the checkout, or later changes with undoing them."],
  unapplied_work: [409, "The session's worktree holds work that has not been applied."],
  discard_conflict: [409, "Later changes are in the way of a discard, or of undoing one."],
  too_large: [413, "The request or its answer is over a size limit."],
  unsupported_media_type: [415, "The body is not JSON."],
  rate_limited: [429, "The client asks for too much at once. Nothing was done; send it again after Retry-After."],
  too_many_guesses: [429, "The token is not valid, and its address has sent many such."],
  internal: [500, "An unexpected error. The log has the cause."],
  unsupported_platform: [500, "Holdfast cannot run on this system."],
  store_too_new: [500, "A newer release wrote the database or the backup."],
  store_restored: [500, "The database went back in time, so it may have forgotten a command."],
  port_in_use: [500, "Another program holds the port."],
  stack_failed: [500, "A process of the local stack did not start."],
  temporal_missing: [500, "The temporal program could not be found or fetched."],
  git_missing: [500, "The git program is not on the PATH."],
  checkpoint_missing: [500, "The session's stored conversation is gone."],
  checkpoint_corrupt: [500, "The session's stored conversation cannot be read."],
  workspace_missing: [500, "The workspace's directory is gone."],
  workspace_locked: [500, "Another session held the directory for too long."],
  setup_failed: [500, "One of the agent's `setup` commands did not succeed."],
  clone_failed: [500, "The repository could not be cloned."],
  snapshot_failed: [500, "A snapshot of the workspace could not be taken or read."],
  sandbox_unavailable: [500, "The run needs a sandbox, and this host has none that works."],
  recovery_exhausted: [500, "The turn was interrupted too many times."],
  lease_lost: [500, "Another worker took over the turn."],
  gate_unverified: [500, "The engine could act outside the gate, so it was stopped."],
  harness_not_installed: [500, "The engine's program or package is missing."],
  harness_gone: [500, "The session's harness is no longer installed."],
  invalid_plugin: [500, "A plugin's declaration or adapter is not valid."],
  plugin_load_failed: [500, "A plugin's module failed to load."],
  plugin_incompatible: [500, "A plugin was written for another version of the harness port."],
  registry_closed: [500, "The worker is shutting down."],
  engine_failed: [500, "The engine crashed or reported an error."],
  engine_stalled: [500, "The engine was silent for too long."],
  invalid_output: [500, "The model gave no result that fits the output schema."],
  step_limit: [500, "The execution reached limits.max_steps."],
  cost_limit: [500, "The execution reached limits.max_cost_usd."],
  time_limit: [500, "The execution reached limits.max_wall_seconds."],
  loop_detected: [500, "The model kept repeating the same calls despite a warning."],
  model_auth: [502, "The provider refused the key, or the engine is not signed in."],
  model_rejected: [502, "The provider refused the request, or the model declined to go on."],
  model_unavailable: [502, "The provider did not answer, despite retries."],
  context_overflow: [502, "The prompt does not fit the model's context window."],
  push_failed: [502, "The push did not happen."],
  unreachable: [503, "The control plane or the session's host did not answer."],
  temporal_unreachable: [503, "Temporal did not answer."],
  store_busy: [503, "The database is locked, or did not answer."],
  disk_full: [507, "The disk is full, or has no inodes left."],
  read_only: [507, "The disk or the database takes no writes."],
} as const;

export type ErrorCode = keyof typeof ERRORS;

const statuses = Object.entries(ERRORS).map(([code, [status]]) => [code, status]);
export const ERROR_STATUS = Object.fromEntries(statuses) as { [Code in ErrorCode]: (typeof ERRORS)[Code][0] };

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

export const invalidRequest = (message: string): HoldfastError => new HoldfastError("invalid_request", message);

export function errorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` that Node and database drivers put on their errors. */
export function systemErrorCode(error: unknown): string | undefined {
  if (typeof error !== "object" || error === null || !("code" in error)) return undefined;
  return typeof error.code === "string" ? error.code : undefined;
}

const DISK_FULL_CODES = new Set(["ENOSPC", "EDQUOT", "SQLITE_FULL"]);

/** Finds the known cause of an error, however many libraries have wrapped it. */
export function toFailure(error: unknown): Failure {
  for (let cause = error, depth = 0; cause instanceof Error && depth < 16; cause = cause.cause, depth++) {
    if (cause instanceof HoldfastError) return { code: cause.code, message: cause.message };
    if (DISK_FULL_CODES.has(systemErrorCode(cause) ?? "")) {
      return { code: "disk_full", message: `The disk is full (${cause.message}); free some space and try again.` };
    }
  }
  return { code: "internal", message: errorMessage(error) };
}
