import { commandsDirectory } from "../../config/home.js";
import { messageOf } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import type { CallRecord } from "../../domain/records.js";
import { claimPathOf, type Exit, readClaim, spoolPathOf } from "../../shell/claim.js";
import { fileContentOf, outputKeyOf } from "../../store/blobs.js";
import type { Finished, ToolScope } from "../tool.js";
import { textOf, withWholeEnd, withWholeStart } from "./output-text.js";
import { readSpool } from "./spool-reader.js";

/** Errors and summaries come last, so the tail gets more. */
const HEAD_BYTES = Math.floor(LIMITS.shell.shownOutputBytes / 3);
const TAIL_BYTES = LIMITS.shell.shownOutputBytes - HEAD_BYTES;

/** What the model reads of a command that has ended. Output too long for that is kept as a blob. */
export async function resultOf(
  scope: Pick<ToolScope, "blobs" | "sessionId" | "log">,
  callId: string,
  spoolPath: string,
  exit: Exit,
): Promise<Finished> {
  const { bytes, size } = readSpool(spoolPath, 0, LIMITS.shell.shownOutputBytes);
  const finish = (output: string): Finished => ({
    kind: "finished",
    text: `${output}${output === "" || output.endsWith("\n") ? "" : "\n"}${remarksOn(exit, size).join("\n")}`,
    exitCode: exit.code,
    ...(exit.timed_out && { failed: true }),
  });
  if (size <= LIMITS.shell.shownOutputBytes) return finish(textOf(bytes));

  const head = withWholeEnd(bytes.subarray(0, HEAD_BYTES));
  const tail = withWholeStart(readSpool(spoolPath, size - TAIL_BYTES, TAIL_BYTES).bytes);
  const around = (advice: string): Finished =>
    finish(`${textOf(head)}\n[… The output is ${exit.output_bytes} bytes long. ${advice} …]\n${textOf(tail)}`);
  try {
    await scope.blobs.put(outputKeyOf(scope.sessionId, callId), fileContentOf(spoolPath));
  } catch (error) {
    // The command has had its effect. Its exit code matters more than the middle of its output.
    scope.log.warn({ callId, error: messageOf(error) }, "output.not_kept");
    return around("Its middle could not be stored.");
  }
  const advice = `For the middle, call read_output with ${JSON.stringify({ call_id: callId, offset: head.length })}.`;
  return { ...around(advice), outputBytes: exit.output_bytes };
}

/** Undefined for a command that is running or never ran, and for a call of any other tool. */
export async function resultIfExited(
  scope: Pick<ToolScope, "home" | "blobs" | "sessionId" | "log">,
  { id: callId, runNumber }: Pick<CallRecord, "id" | "runNumber">,
): Promise<Finished | undefined> {
  const run = { commandsDir: commandsDirectory(scope.home, scope.sessionId), callId, runNumber };
  const claim = readClaim(claimPathOf(run));
  return claim?.kind === "run" && claim.exit ? resultOf(scope, callId, spoolPathOf(run), claim.exit) : undefined;
}

function remarksOn(exit: Exit, spoolBytes: number): string[] {
  const seconds = Math.round(exit.duration_ms / 1000);
  return [
    spoolBytes < exit.spool_bytes &&
      `[The command wrote ${exit.output_bytes} bytes, but only the first ${spoolBytes} were saved. The disk may be full.]`,
    exit.timed_out && `[The command timed out after ${seconds} s, and all of its processes were stopped.]`,
    `[exit code ${exit.code}${exit.signal ? `, ended by ${exit.signal}` : ""}]`,
  ].filter((remark) => remark !== false);
}
