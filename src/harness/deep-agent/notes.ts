import type { BaseMessage } from "@langchain/core/messages";
import { hasNote, noteMessage } from "./conversation.js";
import type { Run } from "./run.js";

/**
 * The notes that a checkpointed conversation lacks. Those that it has are marked as delivered, unless the next turn
 * will replay the execution: then they stay open until it has `ended`, and each replay reads them at its first step.
 */
export async function unreadNotes(run: Run, stored: readonly BaseMessage[], ended = false): Promise<BaseMessage[]> {
  const notes = await run.turn.notes();
  const read = notes.filter((note) => hasNote(stored, note));
  if (read.length > 0 && (run.checkpoints.lasting || (ended && read.length === notes.length))) {
    await run.checkpoints.flush();
    await run.turn.markDelivered(read.map(({ id }) => id));
  }
  return notes.filter((note) => !read.includes(note)).map(noteMessage);
}
