// An execution's background commands, and what else ends a `wait`.
import { sql } from "kysely";
import { toToolCall } from "../api/views.js";
import type { BackgroundCommand, ExecutionRecord } from "../domain/execution.js";
import { isSameRun } from "../domain/execution.js";
import { LIMITS } from "../domain/limits.js";
import type { CallOutcome } from "../domain/records.js";
import { shorten } from "../domain/text.js";
import { rows } from "./database/rows.js";
import { executionsWithSessions } from "./executions.js";
import type { LockedExecution } from "./locked-execution.js";
import { listUndeliveredNotes } from "./notes.js";
import type { Reader } from "./store.js";

export interface BackgroundEnd extends Pick<CallOutcome, "exitCode" | "outputBytes"> {
  command: BackgroundCommand;
  state: Exclude<CallOutcome["background"], "running" | undefined>;
  /** One sentence, for the user and the model. */
  summary: string;
  /** The output and exit code, as the model reads them. */
  text: string;
}

/** A literal, since only that lets a database use the partial index. */
export const hasBackground = sql<boolean>`background <> '[]'`;

export const listBackgroundOnHost = (reader: Reader, hostId: string) =>
  executionsWithSessions(reader)
    .select(["executions.id", "sessionId", "background", "interrupted"])
    .where(hasBackground)
    .where("hostId", "=", hostId)
    .execute();

/**
 * Takes the command off its execution's list. Whoever tells the model does so in the same transaction, and so once.
 * False if that has been done already.
 */
export async function recordBackgroundEnd(locked: LockedExecution, end: BackgroundEnd): Promise<boolean> {
  const { command, state, exitCode, outputBytes, summary } = end;
  const { background } = locked.execution;
  if (!background.some(isSameRun(command))) return false;
  locked.update({ background: background.filter((other) => !isSameRun(command)(other)) });

  const row = rows(locked, "calls", { id: command.callId });
  const call = await row.load();
  const backgroundText = shorten(end.text, LIMITS.executions.shownCallChars);
  // The text stays, since an engine that asks for the call again must read the same.
  const outcome = { text: call.outcome?.text ?? "", background: state, backgroundText, exitCode, outputBytes };
  await row.update({ outcome, updatedAt: locked.now });
  locked.emit({ type: "call.updated", call: toToolCall({ ...call, outcome }) });
  locked.emit({ type: "notice", text: summary });
  return true;
}

/** The position of the latest message from a person that the model has not been handed, if there is one. */
export async function findUnseenMessage(reader: Reader, { id, sessionId, seenNote }: ExecutionRecord) {
  const notes = await listUndeliveredNotes(reader, sessionId, id);
  return notes.findLast(({ steering, position }) => steering && position > seenNote)?.position;
}

export function markNotesSeen(locked: LockedExecution, position: number): void {
  if (position > locked.execution.seenNote) locked.update({ seenNote: position });
}
