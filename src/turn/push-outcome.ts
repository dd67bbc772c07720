import { CALL_STATUS } from "../domain/call.js";
import type { Failure } from "../domain/errors.js";
import { shorten } from "../domain/text.js";
import { findLastCallWithCommand } from "../store/calls.js";
import type { Reader } from "../store/store.js";

const MAX_REASON_CHARS = 2000;

/** Whether a push happened is the journal's to say, whatever the model answers. */
export async function findPushFailure(
  reader: Reader,
  executionId: string,
  command: string,
): Promise<Failure | undefined> {
  const call = await findLastCallWithCommand(reader, executionId, command);
  const failure = (message: string): Failure => ({ code: "push_failed", message });
  if (!call) return failure("The agent did not run the push command as it was given; push again.");
  if (call.state === "completed" && call.outcome?.exitCode === 0) return undefined;
  if (call.state === "abandoned") return failure("Nobody saw the push end; look at the remote before you push again.");

  const reason = shorten(call.outcome?.text ?? call.comment ?? "", MAX_REASON_CHARS).trim();
  const hasRun = call.state === "completed" || call.state === "failed";
  const summary = hasRun ? "The push failed" : `The push did not run, because its call was ${CALL_STATUS[call.state]}`;
  return failure(reason ? `${summary}:\n${reason}` : `${summary}.`);
}
