import { LIMITS } from "../../domain/limits.js";
import type { Mask } from "../../domain/mask.js";
import type { CallOutcome, CallRecord } from "../../domain/records.js";
import { headOf, shorten } from "../../domain/text.js";
import { type Blobs, outputKeyOf } from "../../store/blobs.js";
import type { Finished } from "../tool.js";

/** Room for the lines that say what was left out. */
const NOTICE_CHARS = 300;

/** The last stage: mask the result, and keep what is too long for the model where it can be paged. */
export async function boundOutcome(
  call: CallRecord,
  finished: Finished,
  { mask, blobs }: { mask: Mask; blobs: Blobs },
): Promise<CallOutcome> {
  const { exitCode, outputBytes, media } = finished;
  const text = mask.text(finished.text);
  if (text.length <= LIMITS.executions.resultChars) return { text, exitCode, outputBytes, media };

  // A tool that reports its output's size has kept that output itself.
  if (outputBytes === undefined)
    await blobs.put(outputKeyOf(call.sessionId, call.id), [headOf(text, LIMITS.executions.keptResultChars)]);
  const size = outputBytes ?? Buffer.byteLength(text);
  const pointer = `[The whole result is ${size} bytes. Page through it with read_output, call_id ${call.id}.]`;
  return {
    text: `${shorten(text, LIMITS.executions.resultChars - NOTICE_CHARS)}\n${pointer}`,
    exitCode,
    outputBytes: size,
    media,
  };
}
