import { cp, mkdir, realpath } from "node:fs/promises";
import type { Fork } from "../api/review.js";
import { engineDirectory, filesDirectory, managedWorkspacePath, sessionDirectory } from "../config/home.js";
import { resolveConfig } from "../config/runner-config.js";
import { HoldfastError } from "../domain/errors.js";
import { hasEnded } from "../domain/execution.js";
import { computeDigest } from "../domain/ids.js";
import type { JsonObject } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import { findWorktree, type SessionRecord, type Workspace, type Worktree } from "../domain/records.js";
import { toThreadId } from "../domain/temporal-names.js";
import { shorten } from "../domain/text.js";
import { findFileForker, loadRowForker } from "../harness/stored-state.js";
import { removeTree } from "../os/file-tree.js";
import { ignoreMissing } from "../os/files.js";
import { listAuditDetails, recordAudit } from "../store/audit.js";
import { copyCheckpoints } from "../store/checkpoints.js";
import { listExchangesUpTo, loadInput } from "../store/executions.js";
import { lockSession } from "../store/locked-execution.js";
import { addNote } from "../store/notes.js";
import { listSpansUpTo } from "../store/review.js";
import { findSession, insertSession, loadSession, updateSession } from "../store/sessions.js";
import type { Reader, Transaction } from "../store/store.js";
import { findSavedWorkspace, recordSavedWorkspace } from "../store/workspaces.js";
import { copySnapshot, openObjectStore } from "../workspace/object-store.js";
import { copyHistory, listUnstoredPaths, restoreWorkspace } from "../workspace/prepare.js";
import { formatRawPath } from "../workspace/raw-path.js";
import { copyState, fetchSnapshots, shareSnapshot } from "../workspace/sharing.js";
import { copyWorktreeHistory, newBranchSuffix } from "../workspace/worktree.js";
import { checkOwnSession, checkRequest } from "./access.js";
import { type Caller, type Control, operation } from "./control.js";
import { openReview, type ReviewContext } from "./review/context.js";
import { planWorkspace } from "./workspace-request.js";

type Exchange = { id: string; message: string; result: string | null };

/** What a fork is copied from, and how it is recorded. */
interface ForkPlan extends ReviewContext {
  forkId: string;
  worktree: Worktree | undefined;
  snapshot: string;
  /** The executions that the fork keeps. */
  executionIds: string[];
  /** Records the session. `copyConversation` gives its engine state, or null where that cannot be copied. */
  commit(
    place: Pick<SessionRecord, "hostId" | "workspaceDir"> & { leftOut: string[] },
    copyConversation: (tx: Transaction) => Promise<JsonObject | null>,
  ): Promise<void>;
}

interface ForkRequest {
  worktree?: boolean;
  /** Whoever repeats a request with the same key gets the same fork. */
  idempotencyKey?: string;
}

/** Starts a session with the conversation as it stood at the end of an execution, and its files or a new worktree. */
export const forkSession = operation(
  "submitter",
  async (control, caller, executionId: string, request?: ForkRequest): Promise<Fork> => {
    const { worktree = false, idempotencyKey } = request ?? {};
    const review = await openReview(control, caller, executionId);
    const { store, execution } = review;
    await checkOwnSession(control, caller, execution.sessionId);
    const key = idempotencyKey && computeDigest([caller.id, worktree, idempotencyKey]);
    const findEarlier = () => findFork(store, execution.id, key);
    const create = () =>
      createFork(control, caller, review, { worktree, key }).catch(async (error: unknown) => {
        // A twin of this request may have taken the key meanwhile.
        const twin = await findEarlier();
        if (!twin) throw error;
        return twin;
      });
    const { id, workspaceDir, inherited } = (await findEarlier()) ?? (await create());
    return {
      session_id: id,
      forked_from: execution.id,
      workspace_dir: workspaceDir ?? managedWorkspacePath("", id),
      model: inherited?.model ?? null,
      left_out: inherited?.leftOut ?? [],
    };
  },
);

async function findFork(reader: Reader, executionId: string, key: string | undefined) {
  if (!key) return undefined;
  const made = (await listAuditDetails(reader, executionId, "fork")).findLast((detail) => detail.key === key);
  return made && findSession(reader, String(made.session_id));
}

async function createFork(
  control: Control,
  caller: Caller,
  review: ReviewContext,
  request: { worktree: boolean; key?: string },
): Promise<SessionRecord> {
  const { store, execution, session: source } = review;
  const { key } = request;
  const snapshot = await requireFinalSnapshot(review);
  const exchanges = await listExchangesUpTo(store, execution);
  const id = await store.write(async (tx) => tx.newId("ses"), { synced: false });
  const { model, mode, agentFile } = await loadInput(store, execution.id);
  const executionIds = exchanges.map((exchange) => exchange.id);

  const workspace = await (request.worktree ? planNewWorktree(review, caller) : forkWorkspace(review));

  // The row comes last, so nobody ever meets a fork that is half made.
  const commit: ForkPlan["commit"] = ({ leftOut, ...place }, copyConversation) =>
    store.write(async (tx) => {
      await lockSession(tx, source.id);
      if (await findFork(tx, execution.id, key))
        throw new HoldfastError("conflict", "This fork has been made already.");
      const session: SessionRecord = {
        ...source,
        ...place,
        id,
        instanceId: execution.instanceId,
        opener: { id: caller.id, name: caller.name },
        engineThreadId: "",
        engineState: null,
        workspace,
        lease: 0,
        inherited: { forkedFrom: execution.id, leftOut, model, mode, agentFile },
        createdAt: tx.now,
      };
      await insertSession(tx, session);
      const engineState = await copyConversation(tx);
      await updateSession(tx, id, { engineState });
      const text = formatNote(
        request.worktree ? NEW_WORKTREE : describeCopy(place.workspaceDir),
        engineState ? [] : exchanges,
      );
      await addNote(tx, { sessionId: id, executionId: null, text });
      const actor = { orgId: caller.orgId, actorName: caller.name };
      await recordAudit(tx, {
        ...actor,
        action: "fork",
        executionId: execution.id,
        detail: { session_id: id, ...(key && { key }) },
      });
    });
  const plan = { ...review, forkId: id, worktree: findWorktree(workspace), snapshot, executionIds, commit };
  try {
    if (request.worktree) await forkConversation(plan);
    else await (store.shared ? forkInStore(plan) : forkInHome(control, plan));
  } catch (error) {
    await removeTree(sessionDirectory(control.home, id));
    throw error;
  }
  return loadSession(store, id);
}

/** The fork of a worktree is one too, with a branch of its own and the same starting point. */
async function forkWorkspace({ store, execution, session: { workspace } }: ReviewContext): Promise<Workspace> {
  if (workspace.kind !== "managed") return { kind: "managed" };
  if (!workspace.worktree) return workspace;
  const { published: _published, branch, ...kept } = workspace.worktree;
  const baseSnapshot = kept.baseSnapshot ?? (await listSpansUpTo(store, execution))[0]?.snapshotBefore;
  return { ...workspace, worktree: { ...kept, baseSnapshot, branch: branch.replace(/\w+$/, newBranchSuffix()) } };
}

async function planNewWorktree({ store, home, execution, session }: ReviewContext, caller: Caller): Promise<Workspace> {
  if (session.workspace.kind !== "directory")
    throw new HoldfastError(
      "conflict",
      `Session ${session.id} has a workspace of its own; fork it without a worktree.`,
    );
  const { definition, agentFile } = await loadInput(store, execution.id);
  const request = { message: execution.title, workspace: { path: session.workspace.path, worktree: true } };
  checkRequest(caller, request);
  return planWorkspace({ ...request, agent_file: agentFile ?? undefined }, definition, home);
}

async function requireFinalSnapshot({ store, execution }: ReviewContext): Promise<string> {
  const { id, phase } = execution;
  const refuse = (message: string) => new HoldfastError("conflict", message);
  if (!hasEnded(phase)) throw refuse(`Execution ${id} has not ended; wait for it or cancel it, then fork.`);
  const lastSpan = (await listSpansUpTo(store, execution)).at(-1);
  if (!lastSpan)
    throw refuse(
      `Execution ${id} ended before its session did any work, so there is nothing to fork; start a new session.`,
    );
  if (lastSpan.snapshotAfter !== null) return lastSpan.snapshotAfter;
  throw refuse(`The workspace could not be recorded when execution ${id} ended; fork an earlier one.`);
}

async function forkInHome({ home, workspaceRootDir }: Control, plan: ForkPlan) {
  const { session: source, forkId: id, snapshot, worktree, commit } = plan;
  const dir = managedWorkspacePath(workspaceRootDir ?? resolveConfig({ home }).workspaceRootDir, id);
  try {
    const addHistory = (partial: string) =>
      worktree ? copyWorktreeHistory(plan.workspaceDir, partial, worktree) : copyHistory(plan.workspaceDir, partial);
    const leftOut = await restoreWorkspace(plan.objects, { dir, snapshot, addHistory });
    const engineState = await copySessionFiles(plan);
    const workspaceDir = await realpath(dir);
    const base = worktree?.baseSnapshot;
    if (base) await copySnapshot(plan.objects, base, { to: openObjectStore(home, workspaceDir), sessionId: id });
    await commit({ hostId: source.hostId, workspaceDir, leftOut }, async () => engineState);
  } catch (error) {
    await removeTree(dir);
    throw error;
  }
}

/** The fork belongs to no host until its first turn, which restores it as if it had moved there. */
async function forkInStore(plan: ForkPlan) {
  const { store, session: source, objects, forkId: id, snapshot, commit } = plan;
  if (!plan.isHere) await fetchSnapshots(plan);
  const last = (await findSavedWorkspace(store, source.id))?.detail ?? { history: null, files: {} };
  const leftOut = (await listUnstoredPaths(objects, snapshot)).map((path) => formatRawPath(path));
  const detail = await copyState(plan, { ...last, snapshot }, id);
  if (plan.worktree?.baseSnapshot) await shareSnapshot({ ...plan, sessionId: id }, plan.worktree.baseSnapshot);
  const copyRows = await loadRowCopier(plan);
  await commit({ hostId: null, workspaceDir: null, leftOut }, async (tx) => {
    await recordSavedWorkspace(tx, { sessionId: id, savedAt: tx.now, detail });
    return copyRows(tx);
  });
}

/** The fork's first turn makes its workspace, as that of a new session does. */
async function forkConversation(plan: ForkPlan) {
  const { store, session: source, commit } = plan;
  const place = { workspaceDir: null, leftOut: [] };
  if (store.shared) await commit({ ...place, hostId: null }, await loadRowCopier(plan));
  else {
    const engineState = await copySessionFiles(plan);
    await commit({ ...place, hostId: source.hostId }, async () => engineState);
  }
}

/** Copies a conversation that is kept in the home, and gives the fork's engine state. */
async function copySessionFiles({ home, session: source, forkId: id, executionIds }: ForkPlan) {
  const locate = (id: string) => ({ engineDir: engineDirectory(home, id), threadId: toThreadId(id) });
  await mkdir(engineDirectory(home, id), { recursive: true, mode: 0o700 });
  await cp(filesDirectory(home, source.id), filesDirectory(home, id), { recursive: true }).catch(ignoreMissing);
  const fork = { state: source.engineState, from: locate(source.id), to: locate(id), executionIds };
  return (await findFileForker(source.harness))?.(fork) ?? null;
}

/** The same for one that is kept in the store. */
async function loadRowCopier({ session: source, forkId: id, executionIds }: ForkPlan) {
  const forkRows = await loadRowForker();
  return (tx: Transaction) =>
    forkRows(toThreadId(source.id), (place) => copyCheckpoints(tx, { from: source.id, to: id, place, executionIds }));
}

const NEW_WORKTREE = "a new checkout of the last commit, without the changes that were not committed, yours included";

function describeCopy(workspaceDir: string | null): string {
  const where = workspaceDir === null ? " in another directory," : `, at ${workspaceDir},`;
  return `a copy${where} without ignored files such as installed dependencies`;
}

function formatNote(workspace: string, retold: readonly Exchange[]): string {
  const moved = `This session is a fork of an earlier one. Its workspace is ${workspace}.`;
  if (retold.length === 0) return moved;
  const story = retold.map(({ message, result }) => `User: ${message}\nYou: ${result ?? "(no answer)"}`).join("\n\n");
  return `${moved} The conversation so far:\n\n${shorten(story, LIMITS.review.retoldChars)}`;
}
