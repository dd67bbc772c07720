import type { OutputPage } from "../api/admin.js";
import { withoutExitRemark } from "../domain/call-result.js";
import type { Actor } from "../domain/records.js";
import { type BlobSlice, outputBlobKey } from "../store/blobs/blobs.js";
import { findCall } from "../store/calls.js";
import type { Control } from "./control.js";
import { findCallId, findExecution } from "./reads.js";

export const LONGEST_CHARACTER_BYTES = 4;

interface OutputRequest {
  executionId: string;
  callId: string;
  offset: number;
  limit: number;
}

/** A page of what a call printed. A call without stored output gives the result that the model read. */
export async function readOutput(control: Control, actor: Actor, request: OutputRequest): Promise<OutputPage> {
  const { offset, limit } = request;
  const execution = await findExecution(control, actor, request.executionId);
  const callId = await findCallId(control, execution.id, request.callId);
  // One byte more shows whether the page would end inside a character.
  const stored = await control.store.blobs.read(outputBlobKey(execution.sessionId, callId), offset, limit + 1);
  if (stored) return pageOf(stored, request);
  const { text = "", exitCode } = (await findCall(control.store, callId))?.outcome ?? {};
  const result = Buffer.from(exitCode === undefined ? text : withoutExitRemark(text));
  return pageOf({ bytes: result.subarray(offset, offset + limit + 1), size: result.length }, request);
}

function pageOf({ bytes, size }: BlobSlice, { offset, limit }: OutputRequest): OutputPage {
  const continuesCharacter = (index: number): boolean => ((bytes[index] ?? 0) & 0xc0) === 0x80;
  let end = Math.min(limit, bytes.length);
  while (continuesCharacter(end) && limit - end < LONGEST_CHARACTER_BYTES - 1) end--;
  return { text: bytes.toString("utf8", 0, end), offset, next_offset: offset + end < size ? offset + end : null, size };
}
