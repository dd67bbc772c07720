import type { CursorSdkError, RunError } from "@cursor/sdk";
import { HoldfastError, messageOf } from "../../domain/errors.js";
import { headOf } from "../../domain/text.js";
import { conversationMissing, RetryableError } from "../outside/engine.js";
import type { CursorSdk } from "./engine.js";

const quote = (text: string): string => headOf(text.replace(/\s+/g, " ").trim(), 500).replace(/\.$/, "");

const BAD_KEY = /(invalid|bad) (user )?api key/i;

const refusedKey = (said: string) =>
  new HoldfastError("model_auth", `Cursor refused the key (${said}); check CURSOR_API_KEY.`);
const refusedRequest = (said: string) =>
  new HoldfastError(
    "model_rejected",
    `Cursor refused the request (${said}); check the model's name and the account's limits.`,
  );
const unavailable = (said: string, retryAfterMs?: number) =>
  new RetryableError("model_unavailable", `Cursor did not answer: ${said}.`, retryAfterMs);

/** Ours for an error that the SDK threw. */
export function faultOf(sdk: CursorSdk, error: unknown): HoldfastError {
  if (error instanceof HoldfastError) return error;
  const said = quote(messageOf(error));
  if (!(error instanceof sdk.CursorSdkError))
    return new RetryableError("engine_failed", `Cursor's SDK failed: ${said}.`);
  const { isRetryable, retryAfterMs }: CursorSdkError = error;
  if (error instanceof sdk.AuthenticationError || BAD_KEY.test(said)) return refusedKey(said);
  if (error instanceof sdk.AgentNotFoundError) return conversationMissing("Cursor", said);
  return isRetryable || error instanceof sdk.NetworkError ? unavailable(said, retryAfterMs) : refusedRequest(said);
}

/** Ours for a run that ended in an error. It does not say whether it may pass, so all but plain refusals are retried. */
export function faultOfRun(error: RunError | undefined): HoldfastError {
  const said = quote(error?.message ?? "the run failed");
  const code = error?.code ?? "";
  if (/unauthenticated|unauthorized|api_key|not_logged_in/i.test(code) || BAD_KEY.test(said)) return refusedKey(said);
  return /invalid_argument|permission_denied|bad_model|usage_limit/i.test(code)
    ? refusedRequest(said)
    : unavailable(said);
}
