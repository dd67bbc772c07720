// A discard changes files, so on a shared store it is made on the session's host and then saved for the others.

import type { ChangeOutcome } from "../../api/review.js";
import { HoldfastError } from "../../domain/errors.js";
import { sendHostRequest } from "../../store/host-requests.js";
import { toExecutionRef, writeExecution } from "../../store/locked-execution.js";
import type { HostRequest } from "../../store/records.js";
import { findSavedWorkspace, recordSavedWorkspace } from "../../store/workspaces.js";
import { shareState } from "../../workspace/sharing.js";
import type { Control } from "../control.js";
import type { ReviewContext } from "./context.js";

export async function discardOnHost(
  { store }: Control,
  { session }: ReviewContext,
  errand: HostRequest,
): Promise<ChangeOutcome> {
  const outcome = session.hostId && session.workspaceDir && (await sendHostRequest(store, session.hostId, errand));
  if (outcome) return outcome;
  const message = `Nothing was discarded, because no worker that has the files of ${session.id} answered; start the one on its host, or continue the session so that another takes it, and discard again.`;
  throw new HoldfastError("conflict", message);
}

/** Otherwise the discarded changes would come back when the session moves. */
export async function saveAfterDiscard({ store, home }: Control, subject: ReviewContext): Promise<void> {
  const { session, execution, workspaceDir, objects } = subject;
  const sessionId = session.id;
  const last = await findSavedWorkspace(store, sessionId);
  const savedAt = store.now();
  const snapshot = await subject.latestSnapshot();
  if (snapshot === undefined) return;
  const saving = { home, workspaceDir, snapshot, last: last?.detail, withEngine: false };
  const withHistory = session.workspace.kind === "managed";
  const detail = await shareState({ blobs: store.blobs, objects, sessionId }, { ...saving, withHistory });
  await writeExecution(store, toExecutionRef(execution), async (locked) => {
    // A turn that has begun meanwhile saves for itself.
    const current = await findSavedWorkspace(locked, sessionId);
    if (locked.session.hostId === session.hostId && current?.savedAt === last?.savedAt)
      await recordSavedWorkspace(locked, { sessionId, savedAt, detail });
  });
}
