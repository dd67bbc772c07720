import type { Fork } from "../../api/review.js";
import { HoldfastError } from "../../domain/errors.js";
import { hasEnded } from "../../domain/execution.js";
import { LIMITS } from "../../domain/limits.js";
import type { SessionRecord } from "../../domain/records.js";
import { shorten } from "../../domain/text.js";
import { recordAudit } from "../../store/audit.js";
import { loadInput } from "../../store/executions.js";
import { addNote } from "../../store/notes.js";
import { listExchangesUpTo, listSpansUpTo } from "../../store/review.js";
import { insertSession, updateSession } from "../../store/sessions.js";
import { checkOwnSession } from "../access.js";
import { operation } from "../control.js";
import { type Branch, branchInHome, branchInStore } from "./branch.js";
import { findSubject } from "./history.js";

type Exchange = { id: string; message: string; result: string | null };

/** Starts a session with the files and the conversation as they stood at the end of an execution. */
export const forkSession = operation("submitter", async (control, caller, executionId: string): Promise<Fork> => {
  const { store } = control;
  const subject = await findSubject(control, caller, executionId);
  const { execution, session: source } = subject;
  await checkOwnSession(control, caller, source.id);
  if (!hasEnded(execution.phase)) {
    throw new HoldfastError(
      "conflict",
      `Execution ${execution.id} has not ended; wait for it or cancel it, then fork.`,
    );
  }
  const lastSpan = (await listSpansUpTo(store, execution)).at(-1);
  if (!lastSpan) {
    const message = `Execution ${execution.id} ended before its session did any work, so there is nothing to fork; start a new session.`;
    throw new HoldfastError("conflict", message);
  }
  const snapshot = lastSpan.snapshotAfter;
  if (snapshot === null) {
    const message = `The workspace could not be recorded when execution ${execution.id} ended; fork an earlier one.`;
    throw new HoldfastError("conflict", message);
  }
  const exchanges = await listExchangesUpTo(store, execution);
  const id = await store.write(async (tx) => tx.newId("ses"), { synced: false });
  const { model, mode, agentFile } = await loadInput(store, execution.id);
  const executionIds = exchanges.map((exchange) => exchange.id);

  // The row comes last, so nobody ever meets a fork that is half made.
  const commit: Branch["commit"] = (place, copyConversation) =>
    store.write(async (tx) => {
      const session: SessionRecord = {
        ...source,
        ...place,
        id,
        instanceId: execution.instanceId,
        opener: { id: caller.id, name: caller.name },
        engineThreadId: "",
        engineState: null,
        workspace: source.workspace.kind === "managed" ? source.workspace : { kind: "managed" },
        lease: 0,
        inherited: { model, mode, agentFile },
        createdAt: tx.now,
      };
      await insertSession(tx, session);
      const engineState = await copyConversation(tx);
      await updateSession(tx, id, { engineState });
      const text = noteOf(place.workspaceDir, engineState ? [] : exchanges);
      await addNote(tx, { sessionId: id, executionId: null, text });
      await recordAudit(tx, {
        orgId: caller.orgId,
        actorName: caller.name,
        action: "fork",
        executionId: execution.id,
        detail: { session_id: id },
      });
    });
  const made = await (store.shared ? branchInStore : branchInHome)(control, {
    subject,
    id,
    snapshot,
    executionIds,
    commit,
  });
  return { session_id: id, forked_from: execution.id, model, ...made };
});

function noteOf(workspaceDir: string | null, retold: readonly Exchange[]): string {
  const where = workspaceDir === null ? " in another directory," : `, at ${workspaceDir},`;
  const moved = `This session is a fork of an earlier one. Its workspace is a copy${where} without ignored files such as installed dependencies.`;
  if (retold.length === 0) return moved;
  const story = retold.map(({ message, result }) => `User: ${message}\nYou: ${result ?? "(no answer)"}`).join("\n\n");
  return `${moved} The conversation so far:\n\n${shorten(story, LIMITS.review.retoldChars)}`;
}
