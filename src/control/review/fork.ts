import { cp, mkdir, realpath, rm } from "node:fs/promises";
import { engineDirOf, filesDirOf, managedWorkspaceOf, sessionDirOf } from "../../config/home.js";
import { resolveConfig } from "../../config/runner-config.js";
import { DEFAULT_HARNESS } from "../../domain/agent-definition.js";
import { HoldfastError } from "../../domain/errors.js";
import type { JsonObject } from "../../domain/json.js";
import { hasEnded } from "../../domain/phase.js";
import type { Actor, SessionRecord } from "../../domain/records.js";
import type { Fork } from "../../domain/review.js";
import { threadIdOf } from "../../domain/temporal-names.js";
import { shorten } from "../../domain/text.js";
import { forkConversation } from "../../harness/deep-agent/fork.js";
import { addNote } from "../../store/notes.js";
import { exchangesUpTo, spansUpTo } from "../../store/review.js";
import { toRow } from "../../store/rows.js";
import { unlessMissing } from "../../workspace/disk.js";
import { restoreWorkspace } from "../../workspace/restore.js";
import type { Control } from "../control.js";
import { findSubject } from "./history.js";

const MAX_RETOLD_CHARS = 40_000;

type Exchange = { id: string; message: string; result: string | null };

/** Starts a session with the files and the conversation as they stood at the end of an execution. */
export async function forkSession(control: Control, actor: Actor, executionId: string): Promise<Fork> {
  const { store, home, workspaceRootDir = resolveConfig({ home }).workspaceRootDir } = control;
  const { db, execution, session: source, workspaceDir, objects } = await findSubject(control, actor, executionId);
  if (!hasEnded(execution.phase)) {
    throw new HoldfastError(
      "conflict",
      `Execution ${execution.id} has not ended; wait for it or cancel it, then fork.`,
    );
  }
  const lastSpan = (await spansUpTo(db, execution)).at(-1);
  if (!lastSpan) {
    const message = `Execution ${execution.id} ended before its session did any work, so there is nothing to fork; start a new session.`;
    throw new HoldfastError("conflict", message);
  }
  const snapshot = lastSpan.snapshotAfter;
  if (snapshot === null) {
    const message = `The workspace could not be recorded when execution ${execution.id} ended; fork an earlier one.`;
    throw new HoldfastError("conflict", message);
  }
  const exchanges = await exchangesUpTo(db, execution);
  const id = await store.write(async (tx) => tx.newId("ses"), { synced: false });
  const dir = managedWorkspaceOf(workspaceRootDir, id);

  // The row comes last, so nobody ever meets a fork that is half made.
  try {
    const leftOut = await restoreWorkspace(objects, { dir, snapshot, sourceDir: workspaceDir });
    await mkdir(engineDirOf(home, id), { recursive: true, mode: 0o700 });
    await cp(filesDirOf(home, source.id), filesDirOf(home, id), { recursive: true }).catch(unlessMissing);
    const engineState = copyConversation({ home, source, id, exchanges });
    const realDir = await realpath(dir);
    await store.write(async (tx) => {
      const session: SessionRecord = {
        ...source,
        id,
        instanceId: execution.instanceId,
        engineThreadId: "",
        engineState,
        workspace: source.workspace.kind === "managed" ? source.workspace : { kind: "managed" },
        workspaceDir: realDir,
        lease: 0,
        createdAt: tx.now,
      };
      await tx.db.insertInto("sessions").values(toRow(session)).execute();
      await addNote(tx, { sessionId: id, executionId: null, text: noteOf(realDir, engineState ? [] : exchanges) });
    });
    const model = exchanges.at(-1)?.model ?? null;
    return { session_id: id, forked_from: execution.id, workspace_dir: realDir, model, left_out: leftOut };
  } catch (error) {
    for (const made of [dir, sessionDirOf(home, id)]) await rm(made, { recursive: true, force: true });
    throw error;
  }
}

/** Null where the engine's conversation cannot be copied. */
function copyConversation(fork: {
  home: string;
  source: SessionRecord;
  id: string;
  exchanges: Exchange[];
}): JsonObject | null {
  const { home, source, id, exchanges } = fork;
  if (source.harness !== DEFAULT_HARNESS) return null;
  const threadOf = (sessionId: string) => ({
    engineDir: engineDirOf(home, sessionId),
    threadId: threadIdOf(sessionId),
  });
  const executionIds = exchanges.map((exchange) => exchange.id);
  return forkConversation({ state: source.engineState, from: threadOf(source.id), to: threadOf(id), executionIds });
}

function noteOf(workspaceDir: string, retold: readonly Exchange[]): string {
  const moved = `This session is a fork of an earlier one. Its workspace is a copy, at ${workspaceDir}, without ignored files such as installed dependencies.`;
  if (retold.length === 0) return moved;
  const story = retold.map(({ message, result }) => `User: ${message}\nYou: ${result ?? "(no answer)"}`).join("\n\n");
  return `${moved} The conversation so far:\n\n${shorten(story, MAX_RETOLD_CHARS)}`;
}
