// What executions and approvals are found by: folded copies of their texts, written with the records themselves.

import type { CallRecord } from "../domain/records.js";
import { foldText } from "../domain/search.js";
import { insertRow } from "./database/rows.js";
import type { LockedExecution } from "./locked-execution.js";

async function recordText(locked: LockedExecution, field: string, texts: unknown[]): Promise<void> {
  // No folded text has a line break, so no match reaches from one text into the next.
  const folded = texts.flatMap((text) => (typeof text === "string" ? foldText(text) : [])).join("\n");
  const row = { executionId: locked.execution.id, field, folded };
  await insertRow(locked, "searchTexts", row, { key: ["executionId", "field"], update: { folded } });
}

export async function indexExecution(locked: LockedExecution, task: string): Promise<void> {
  const { session, execution } = locked;
  await recordText(locked, "task", [task]);
  await recordText(locked, "place", [session.repository, "path" in session.workspace && session.workspace.path]);
  await recordText(locked, "person", [execution.submitter.name]);
  await recordText(locked, "branch", [execution.branch]);
}

export async function recordBranch(locked: LockedExecution, branch: string | null): Promise<void> {
  if (locked.execution.branch === branch) return;
  locked.update({ branch });
  await recordText(locked, "branch", [branch]);
}

/** A command is found as the model made it and as it was edited. Any other call is found by what it says it does. */
export function indexCall(locked: LockedExecution, { id, tool, args, editedArgs, message }: CallRecord): Promise<void> {
  return recordText(locked, id, tool === "execute" ? [args.command, editedArgs?.command] : [message]);
}
