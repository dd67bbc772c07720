import type { CallResult } from "./call.js";
import { ASK_USER } from "./question.js";
import type { CallRecord } from "./records.js";

/** What the model is told of a settled call. It depends on the record alone, so a repeated request reads the same. */
export function toCallResult(call: CallRecord): CallResult {
  const isQuestion = call.tool === ASK_USER;
  const remarks = [
    call.editedArgs &&
      `The user edited this call. Its arguments became ${JSON.stringify(call.editedArgs)}. Do not try the original.`,
    call.mayHaveRun &&
      !isQuestion &&
      call.state !== "abandoned" &&
      "This call may have run before, with an unknown outcome, and the user chose to run it again.",
    call.comment && `The user's comment: ${call.comment}`,
  ].filter(Boolean);
  return {
    callId: call.id,
    text: [...remarks, isQuestion ? answerText(call) : outcomeText(call)].join("\n\n"),
    isError: call.state !== "completed",
    media: call.outcome?.media,
  };
}

const DECIDE_ALONE = "Do not ask it again. Go on by your own judgement, and say what you assumed.";

function answerText(call: CallRecord): string {
  switch (call.state) {
    case "completed":
      return `The user answered: ${call.outcome?.text}`;
    case "refused":
      return outcomeText(call);
    case "cancelled":
      return "The execution ended before the user answered.";
    case "expired":
      return `Nobody answered this question in time. ${DECIDE_ALONE}`;
    default:
      return `The user did not answer this question. ${DECIDE_ALONE}`;
  }
}

function outcomeText({ state, outcome, runNumber }: CallRecord): string {
  switch (state) {
    case "skipped":
      return "The user skipped this call, so it did not run. Carry on without it.";
    case "rejected":
      return "The user rejected this call, so it did not run. Do not try it again, or reach the same effect another way.";
    case "expired":
      return "Nobody approved this call in time, so it counts as rejected and did not run. Do not try it again.";
    case "denied":
      return `Policy denied this call, so it did not run. ${outcome?.text}`;
    case "refused":
      return `This call did not run. ${outcome?.text}`;
    case "abandoned":
      return "This call's outcome is unknown: it may or may not have happened, in whole or in part. It was not run again. Check before you rely on it or repeat it.";
    case "cancelled":
      return runNumber === 0
        ? "The execution ended before this call started, so it did not run."
        : "The execution ended while this call was under way, and it was stopped. It may have had some or all of its effect.";
    default:
      return outcome?.text || "(no output)";
  }
}

/** The exit code is shown beside the command. */
export const withoutExitRemark = (result: string): string => result.replace(/\[exit code \d+\]\s*$/, "");
