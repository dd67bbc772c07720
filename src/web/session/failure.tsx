// Why a run did not succeed, and what to do about that from this page.
import type { ErrorCode, Failure } from "../../domain/errors.js";
import { ErrorMessage } from "../components/status.js";

const KEY =
  "A message from this page uses the worker's key. Set the key there and restart the worker; on one machine, run `holdfast down`, then `holdfast up` in a shell that has the key. Then send a message below to go on.";
const OTHER_MODEL = "Send a message below to try again, with another model if need be.";
const FRESH_LIMIT = "Send a message below to go on: the limit counts from zero for each message.";
const NEW_TASK = "This session cannot go on; start a new task.";

const ADVICE: Partial<Record<ErrorCode, string>> = {
  model_auth: KEY,
  missing_key: KEY,
  model_rejected: OTHER_MODEL,
  model_unavailable: OTHER_MODEL,
  unknown_provider: OTHER_MODEL,
  context_overflow: "Send a message below with a model that has a larger window, or start a new task.",
  step_limit: FRESH_LIMIT,
  cost_limit: FRESH_LIMIT,
  time_limit: FRESH_LIMIT,
  loop_detected: "Send a message below with a hint.",
  checkpoint_missing: NEW_TASK,
  checkpoint_corrupt: NEW_TASK,
};

/** The end of a message that says what to type in a terminal, or how to go on from one. */
const TERMINAL_ADVICE = /; [^;]*(?: --[a-z]|`holdfast |continue the session)[^;]*$/;

export function RunFailure({ error }: { error: Failure }) {
  const advice = ADVICE[error.code];
  return (
    <ErrorMessage error={advice ? { message: `${error.message.replace(TERMINAL_ADVICE, ".")} ${advice}` } : error} />
  );
}
