// A command's output: streamed while it runs, shortened for its result, and paged afterwards with `read_output`.
import { closeSync, existsSync, fstatSync, openSync, readSync } from "node:fs";
import { z } from "zod";
import { commandsDirectory } from "../../config/home.js";
import { errorMessage } from "../../domain/errors.js";
import type { ExecutionRecord } from "../../domain/execution.js";
import { LIMITS } from "../../domain/limits.js";
import { createMask } from "../../domain/mask.js";
import type { CallRecord } from "../../domain/records.js";
import { DRAWING_CHARACTERS, splitOutput, TerminalScreen } from "../../domain/terminal-screen.js";
import { paced } from "../../os/cancellation.js";
import { tryOrUndefined } from "../../os/files.js";
import { claimPath, type Exit, readClaim, spoolPath } from "../../shell/claim.js";
import { type BlobSlice, outputBlobKey, readFileLazily } from "../../store/blobs/blobs.js";
import { loadExecution } from "../../store/executions.js";
import {
  type BuiltInScope,
  type BuiltInTool,
  defineArguments,
  type Finished,
  failedResult,
  READ_ONLY,
  type RunContext,
  runAgain,
  type ToolBehavior,
  type ToolScope,
} from "../tool.js";

const { shownOutputBytes, streamedBytes } = LIMITS.shell;
/** Errors and summaries come last, so the tail gets more. */
const HEAD_BYTES = Math.floor(shownOutputBytes / 3);
const TAIL_BYTES = shownOutputBytes - HEAD_BYTES;

/** More than a spool holds. */
const WHOLE_BYTES = 2 * (LIMITS.shell.keptHeadBytes + LIMITS.shell.keptTailBytes);

const CHUNK_BYTES = 32 * 1024;
const STREAM_ENDED = "\n[Live output stops here. The end of it comes with the result.]\n";

/** The returned function streams what the spool has gained. Offsets are bytes of the spool, between characters. */
export function createSpoolStreamer(path: string, context: RunContext): () => void {
  let offset = context.streamedOffset;
  return () => {
    while (offset <= streamedBytes) {
      const { bytes, size } = readSpool(path, offset, Math.min(CHUNK_BYTES, streamedBytes - offset));
      const chunk = withWholeEnd(bytes);
      if (chunk.length === 0 && size <= streamedBytes) return;
      // An offset past the cap tells a later turn that the notice has been given.
      offset = chunk.length > 0 ? offset + chunk.length : streamedBytes + 1;
      context.stream(chunk.length > 0 ? decodeOutput(chunk) : STREAM_ENDED, offset);
      // A steady trickle waits for the next poll instead of becoming an event for each line.
      if (bytes.length < CHUNK_BYTES && size <= streamedBytes) return;
    }
  };
}

/** What the model reads of a command that has ended. Long output is kept as a blob, as it was written. */
export async function readCommandResult(
  scope: Pick<ToolScope, "blobs" | "sessionId" | "masked" | "log">,
  callId: string,
  path: string,
  exit: Exit,
): Promise<Finished> {
  const { bytes: written, size } = readSpool(path, 0, WHOLE_BYTES);
  const bytes = await renderOutput(written, scope.masked);
  const finish = (output: string): Finished => ({
    kind: "finished",
    text: `${output}${output === "" || output.endsWith("\n") ? "" : "\n"}${describeExit(exit, size).join("\n")}`,
    exitCode: exit.code,
    ...(exit.timed_out && { failed: true }),
  });
  const fits = bytes.length <= shownOutputBytes;
  if (fits && size <= shownOutputBytes) return finish(decodeOutput(bytes));

  const head = withWholeEnd(bytes.subarray(0, HEAD_BYTES));
  const tail = withWholeStart(bytes.subarray(-TAIL_BYTES));
  const around = (advice: string): Finished =>
    finish(
      fits
        ? decodeOutput(bytes)
        : `${decodeOutput(head)}\n[… The output is ${exit.output_bytes} bytes long. ${advice} …]\n${decodeOutput(tail)}`,
    );
  try {
    await scope.blobs.put(outputBlobKey(scope.sessionId, callId), readFileLazily(path));
  } catch (error) {
    // The command has had its effect. Its exit code matters more than the middle of its output.
    scope.log.warn({ callId, error: errorMessage(error) }, "output.not_kept");
    return around("Its middle could not be stored.");
  }
  const advice = `For the middle, call read_output with ${JSON.stringify({ call_id: callId, offset: head.length })}.`;
  return { ...around(advice), outputBytes: exit.output_bytes };
}

/** Undefined for a command that is running or never ran, and for a call of any other tool. */
export async function resultIfExited(
  scope: Pick<ToolScope, "home" | "blobs" | "sessionId" | "masked" | "log">,
  { id: callId, runNumber }: Pick<CallRecord, "id" | "runNumber">,
): Promise<Finished | undefined> {
  const run = { commandsDir: commandsDirectory(scope.home, scope.sessionId), callId, runNumber };
  const claim = readClaim(claimPath(run));
  return claim?.kind === "run" && claim.exit ? readCommandResult(scope, callId, spoolPath(run), claim.exit) : undefined;
}

const readOutputSchema = z.strictObject({
  // The id becomes part of a blob's key, so it must not be able to name another session's.
  call_id: z
    .string()
    .regex(/^\w[\w.:-]{0,127}$/, "Give the call id that the earlier result names")
    .describe("The id that the earlier result names."),
  offset: z.int().nonnegative().optional().describe("The byte to start at. Default 0."),
});

export const readOutputTool: BuiltInTool = { name: "read_output", traits: READ_ONLY, create: createReadOutput };

function createReadOutput(scope: BuiltInScope): ToolBehavior<z.infer<typeof readOutputSchema>> {
  return {
    description:
      "Reads, a page at a time, the output of a background command, or of an earlier call whose result was too long to show whole.",
    ...defineArguments(readOutputSchema),
    describe: (args) => `Read the output of ${args.call_id}`,
    effect: () => ({ kind: "none" }),
    recover: runAgain,
    async run({ args: { call_id: callId, offset = 0 } }) {
      const key = outputBlobKey(scope.sessionId, callId);
      // A redraw can reach back, so a page needs all that comes after it. What is longer came from no command.
      const probe = await scope.blobs.read(key, offset, shownOutputBytes);
      const stored = probe && probe.size <= WHOLE_BYTES ? await scope.blobs.read(key, 0, WHOLE_BYTES) : probe;
      const kept =
        stored ?? readBackgroundSpool(scope.home, await loadExecution(scope.store, scope.executionId), { callId });
      if (!kept) return failedResult(`No output is kept for ${callId}. Only a result that was shortened has any.`);
      const slice = kept === probe ? kept : toPage(await renderOutput(kept.bytes, scope.masked), offset);
      const { size } = slice;
      if (offset > size || (stored && offset === size && size > 0))
        return failedResult(`The offset ${offset} is past the end: ${size} bytes are kept.`);

      const isLast = offset + slice.bytes.length >= size;
      const bytes = isLast && stored ? slice.bytes : withWholeEnd(slice.bytes);
      const end = offset + bytes.length;
      const next = isLast
        ? stored
          ? "This is the end."
          : "More may come; call wait for its end."
        : `The next offset is ${end}.`;
      const text = `${decodeOutput(withWholeStart(bytes))}\n[Bytes ${offset} to ${end} of ${size}. ${next}]`;
      return { kind: "finished", text };
    },
  };
}

/** Undefined unless the call's command is in the background, and has its spool on this host. */
export function readBackgroundSpool(
  home: string,
  { sessionId, background }: ExecutionRecord,
  { callId, offset = 0, maxBytes = WHOLE_BYTES }: { callId: string; offset?: number; maxBytes?: number },
): BlobSlice | undefined {
  const command = background.find((each) => each.callId === callId);
  const path = command && spoolPath({ commandsDir: commandsDirectory(home, sessionId), ...command });
  return path && existsSync(path) ? readSpool(path, offset, maxBytes) : undefined;
}

export async function readSpoolTail(path: string, masked: Record<string, string>): Promise<string> {
  const shown = await renderOutput(readSpool(path, 0, WHOLE_BYTES).bytes, masked);
  return decodeOutput(withWholeStart(shown.subarray(-TAIL_BYTES)));
}

const toPage = (whole: Buffer, offset: number): BlobSlice => ({
  bytes: whole.subarray(offset, offset + shownOutputBytes),
  size: whole.length,
});

/** What a terminal would show. It is masked again, since a colour or a redraw may have stood inside a secret. */
async function renderOutput(written: Buffer, masked: Record<string, string>): Promise<Buffer> {
  if (!DRAWING_CHARACTERS.some((character) => written.includes(character))) return written;
  const screen = new TerminalScreen();
  for await (const piece of paced(splitOutput(written.toString(), CHUNK_BYTES))) screen.write(piece);
  return Buffer.from(createMask(masked).text(screen.text));
}

function describeExit(exit: Exit, spoolBytes: number): string[] {
  const seconds = Math.round(exit.duration_ms / 1000);
  return [
    spoolBytes < exit.spool_bytes &&
      `[The command wrote ${exit.output_bytes} bytes, but only the first ${spoolBytes} were saved. The disk may be full.]`,
    exit.timed_out && `[The command timed out after ${seconds} s, and all of its processes were stopped.]`,
    `[exit code ${exit.code}${exit.signal ? `, ended by ${exit.signal}` : ""}]`,
  ].filter((remark) => remark !== false);
}

/** A spool that has not been made yet, or could not be, reads as empty. */
function readSpool(path: string, offset: number, maxBytes: number): BlobSlice {
  const fd = tryOrUndefined(() => openSync(path, "r"), ["ENOENT"]);
  if (fd === undefined) return { bytes: Buffer.alloc(0), size: 0 };
  try {
    const { size } = fstatSync(fd);
    const bytes = Buffer.alloc(Math.max(0, Math.min(maxBytes, size - offset)));
    return { bytes: bytes.subarray(0, readSync(fd, bytes, 0, bytes.length, offset)), size };
  } finally {
    closeSync(fd);
  }
}

const isContinuation = (byte: number | undefined): boolean => byte !== undefined && (byte & 0xc0) === 0x80;

/** Never more characters than bytes. What is not UTF-8 becomes U+FFFD, and NUL, which stores refuse, becomes ␀. */
const decodeOutput = (bytes: Buffer): string => bytes.toString("utf8").replaceAll("\0", "␀");

/** Drops a last character whose bytes are not all there. */
function withWholeEnd(bytes: Buffer): Buffer {
  for (let back = 1; back <= 3; back++) {
    const byte = bytes.at(-back);
    if (byte === undefined || byte < 0x80) break;
    if (isContinuation(byte)) continue;
    const needs = byte >= 0xf0 ? 4 : byte >= 0xe0 ? 3 : 2;
    return back < needs ? bytes.subarray(0, -back) : bytes;
  }
  return bytes;
}

/** Drops the remains of a character that began earlier. */
function withWholeStart(bytes: Buffer): Buffer {
  let start = 0;
  while (start < 3 && isContinuation(bytes[start])) start++;
  return bytes.subarray(start);
}
