import { HoldfastError, systemCodeOf } from "../../domain/errors.js";
import type { Actor, SessionRecord } from "../../domain/records.js";
import type { ChangeDecision, ChangeOutcome } from "../../domain/review.js";
import type { Queries } from "../../store/database.js";
import { type LockedExecution, refOf, writeExecution } from "../../store/locked-execution.js";
import { addNote } from "../../store/notes.js";
import { addFileDecision, executionAtWork, fileDecisionsOf, spansOf } from "../../store/review.js";
import type { Control } from "../control.js";
import { discard, listed } from "./discard.js";
import { type Chain, chainsOf, changesAnything, type Edit, editsAt } from "./edits.js";
import { editsIn, findSubject, type Subject } from "./history.js";
import { discardOnHost, saveAfterDiscard } from "./other-hosts.js";

const MAX_ATTEMPTS = 3;
const MAX_NOTED_PATHS = 100;

/** Keeps or discards changes, all that are asked for or none. The same request again changes nothing. */
export async function decideChanges(
  control: Control,
  actor: Actor,
  executionId: string,
  request: ChangeDecision,
): Promise<ChangeOutcome> {
  const subject = await findSubject(control, actor, executionId);
  if (request.include_unattributed && !request.paths) {
    const message =
      "An unattributed change may be a person's, so name the files or directories in which to discard it.";
    throw new HoldfastError("invalid_request", message);
  }
  if (request.action === "discard" && !subject.isHere && subject.session.hostId !== null)
    return discardOnHost(control, subject, { actor, executionId: subject.execution.id, request });
  for (let attempt = 1; ; attempt++) {
    const revision = await revisionOf(subject.db, subject.execution.id);
    try {
      return await decideOnce(control, { subject, actor, request, revision });
    } catch (error) {
      // Whatever went wrong may only be that another decision or turn got in first.
      if (attempt === MAX_ATTEMPTS || revision === (await revisionOf(subject.db, subject.execution.id))) throw error;
    }
  }
}

/** Changes whenever what there is to decide does. */
async function revisionOf(db: Queries, executionId: string): Promise<string> {
  return JSON.stringify([await spansOf(db, executionId), (await fileDecisionsOf(db, executionId)).length]);
}

interface Attempt {
  subject: Subject;
  actor: Actor;
  request: ChangeDecision;
  revision: string;
}

async function decideOnce(control: Control, { subject, actor, request, revision }: Attempt): Promise<ChangeOutcome> {
  const { store } = control;
  const { db, execution, session, workspaceDir } = subject;
  const { action, paths } = request;
  const spans = await spansOf(db, execution.id);
  if (spans.at(-1)?.endedAt === null) throw atWork(execution.id);
  const edits = await editsIn(subject, spans);
  const chains = chainsToDecide(paths ? editsAt(edits, paths, workspaceDir) : edits, request);
  if (chains.length === 0) return { action, paths: [], left_in_place: [] };

  const record = (decided: readonly Chain[], more?: (locked: LockedExecution) => Promise<void>) =>
    writeExecution(store, refOf(execution), async (locked) => {
      if (revision !== (await revisionOf(locked.db, execution.id))) {
        throw new HoldfastError("conflict", "The execution's changes were being decided by someone else; try again.");
      }
      const position = (await fileDecisionsOf(locked.db, execution.id)).length + 1;
      const files = decided.map((chain) => ({ path: chain[0].path, leases: chain.map(({ span }) => span.lease) }));
      await addFileDecision(locked, actor.name, { action, position, files });
      await more?.(locked);
    });

  if (action === "keep") {
    await record(chains);
    return { action, paths: chains.map(([{ path }]) => path), left_in_place: [] };
  }
  await requireRest(db, session);
  // The files change inside the transaction, so no turn can take the workspace in the middle.
  const includeUnattributed = request.include_unattributed ?? false;
  const outcome = await discard(subject, { chains, includeUnattributed }, (discarded, changeFiles) =>
    record(discarded, async (locked) => {
      await requireRest(locked.db, locked.session);
      if (locked.session.hostId !== session.hostId) throw atWork(execution.id);
      await addNote(locked, { sessionId: session.id, executionId: null, text: noteOf(discarded) });
      changeFiles();
    }),
  ).catch(explainRefusal(workspaceDir));
  if (store.shared) await saveAfterDiscard(control, subject);
  return { action, ...outcome };
}

function chainsToDecide(edits: readonly Edit[], { action, paths }: ChangeDecision): Chain[] {
  return chainsOf(edits)
    .flatMap((chain) => {
      const undecided = chain.filter(({ decision }) => decision === null);
      // Only a discard that names its files takes back a keep.
      const kept = action === "discard" && paths ? chain.filter(({ decision }) => decision === "keep") : [];
      return chainsOf(undecided.length > 0 ? undecided : kept);
    })
    .filter(changesAnything);
}

const atWork = (executionId: string): HoldfastError =>
  new HoldfastError(
    "conflict",
    `Execution ${executionId} is working in this workspace; wait until it asks or ends, or pause it.`,
  );

async function requireRest(db: Queries, session: SessionRecord): Promise<void> {
  const working = await executionAtWork(db, session);
  if (working) throw atWork(working);
}

const noteOf = (discarded: readonly Chain[]): string =>
  "The user discarded your changes to these files, which are now as they were before those changes: " +
  `${listed(
    discarded.map(([{ path }]) => JSON.stringify(path)),
    MAX_NOTED_PATHS,
  )}. ` +
  "Do not make the changes again unless you are asked to.";

const explainRefusal =
  (workspaceDir: string) =>
  (cause: unknown): never => {
    const code = systemCodeOf(cause) ?? "";
    if (!["EACCES", "EPERM", "EROFS", "EXDEV", "EBUSY"].includes(code)) throw cause;
    const message = `Nothing was discarded, because the system refused a change in ${workspaceDir} (${code}); check its permissions and mounts.`;
    throw new HoldfastError("conflict", message, { cause });
  };
