import type { ChangeDecision, ChangeOutcome } from "../../api/review.js";
import { HoldfastError, systemErrorCode } from "../../domain/errors.js";
import type { Logger } from "../../domain/logger.js";
import type { Actor, SessionRecord, SpanRecord } from "../../domain/records.js";
import { shortId } from "../../domain/text.js";
import { type LockedExecution, toExecutionRef, writeExecution } from "../../store/locked-execution.js";
import { addNote } from "../../store/notes.js";
import type { HostRequest } from "../../store/records.js";
import {
  addFileDecision,
  type FileDecision,
  findExecutionAtWork,
  listFileDecisions,
  listSpans,
} from "../../store/review.js";
import type { Reader } from "../../store/store.js";
import { findRenames, toChange } from "../../workspace/diff.js";
import { isSameEntry } from "../../workspace/object-store.js";
import { checkOwnWork } from "../access.js";
import { type Control, operation } from "../control.js";
import { findExecution } from "../executions.js";
import { openReview, type ReviewContext } from "./context.js";
import { type Commit, describeWhatStays, planDiscard, quotePaths, undoDiscard } from "./discard.js";
import {
  type Chain,
  changesAnything,
  type Edit,
  editKey,
  groupChains,
  lastEdit,
  listDecidedKeys,
  selectEdits,
  toDecidedFile,
  toNetChange,
} from "./edits.js";
import { loadEdits } from "./load-edits.js";
import { discardOnHost, saveAfterDiscard } from "./other-hosts.js";

const MAX_ATTEMPTS = 3;
const MAX_NOTED_PATHS = 100;

/** Keeps or discards changes, all that are asked for or none, or undoes the latest discard. */
export const decideChanges = operation(
  "submitter",
  async (control, caller, executionId: string, request: ChangeDecision, log?: Logger) => {
    const { id, sessionId, submitter } = await findExecution(control, caller, executionId);
    checkOwnWork(caller, [submitter], "approver");
    const outcome = await applyChangeDecision(control, { actor: caller, executionId: id, request });
    log?.info({ execution_id: id, session_id: sessionId, action: outcome.action }, "changes.decided");
    return outcome;
  },
);

/** Checks nobody's rights: a worker calls it for a request that `decideChanges` has sent to its host. */
export async function applyChangeDecision(
  control: Control,
  { actor, executionId, request }: HostRequest,
): Promise<ChangeOutcome> {
  const subject = await openReview(control, actor, executionId);
  checkRequest(request);
  if (request.action !== "keep" && !subject.isHere && subject.session.hostId !== null)
    return discardOnHost(control, subject, { actor, executionId: subject.execution.id, request });
  for (let attempt = 1; ; attempt++) {
    const revision = await revisionOf(subject.store, subject.execution.id);
    try {
      const spans = await listSpans(subject.store, subject.execution.id);
      if (spans.at(-1)?.endedAt === null) throw atWork(subject.execution.id);
      const review = { control, subject, actor, request, revision, spans, edits: await loadEdits(subject, spans) };
      return await { keep, discard, undo }[request.action](review).catch(explainRefusal(subject.workspaceDir));
    } catch (error) {
      // Whatever went wrong may only be that another decision or turn got in first. An undo would take the next discard.
      const mayRetry = attempt < MAX_ATTEMPTS && request.action !== "undo" && !request.step_back;
      if (!mayRetry || revision === (await revisionOf(subject.store, subject.execution.id))) throw error;
    }
  }
}

function checkRequest({ action, paths, include_unattributed, step_back }: ChangeDecision): void {
  if (action === "undo" && paths) {
    throw new HoldfastError(
      "invalid_request",
      "An undo takes back the whole of the latest discard; leave out the paths.",
    );
  }
  if ((include_unattributed || step_back) && !paths) {
    const message = "This can take back a person's change, so name the files or directories in which to do it.";
    throw new HoldfastError("invalid_request", message);
  }
}

/** Changes whenever what there is to decide does. */
async function revisionOf(reader: Reader, executionId: string): Promise<string> {
  return JSON.stringify([await listSpans(reader, executionId), (await listFileDecisions(reader, executionId)).length]);
}

/** One try at a decision, on the changes as they stood at `revision`. */
interface Review {
  control: Control;
  subject: ReviewContext;
  actor: Actor;
  request: ChangeDecision;
  revision: string;
  spans: SpanRecord[];
  edits: Edit[];
}

async function keep(review: Review): Promise<ChangeOutcome> {
  const chains = await chooseChains(review);
  if (chains.length > 0) await record(review, { files: chains.map(toDecidedFile) });
  return { action: "keep", paths: chains.map(([{ path }]) => path), left_in_place: [] };
}

async function discard(review: Review): Promise<ChangeOutcome> {
  const { subject, request } = review;
  const chains = await chooseChains(review);
  if (chains.length > 0) await requireRest(subject.store, subject.session);
  const plan = await planDiscard(subject, chains, request);
  const paths = [...plan.discarded.values()].map(({ path }) => path);
  if (paths.length > 0) {
    const files = [...plan.discarded].map(([chain, { after }]) => ({
      ...toDecidedFile(chain),
      ...(!isSameEntry(after, lastEdit(chain).after) && { found: after ?? null }),
    }));
    const note = `The user discarded your changes to these files, which are now as they were before those changes: ${quotePaths(paths, MAX_NOTED_PATHS)}. Do not make the changes again unless you are asked to.`;
    await changeWorkspace(review, { files, note }, plan.apply);
  }

  const notices = await describeWhatStays(subject, plan, review);
  return {
    action: "discard",
    paths,
    left_in_place: [...plan.left.keys()],
    ...(notices.length > 0 && { notices }),
    ...(paths.length > 0 && { undo_command: `holdfast discard ${shortId(subject.execution.id)} --undo` }),
  };
}

async function undo(review: Review): Promise<ChangeOutcome> {
  const { subject, edits } = review;
  const standing: FileDecision[] = [];
  for (const decision of await listFileDecisions(subject.store, subject.execution.id)) {
    if (decision.action === "discard") standing.push(decision);
    else if (decision.action === "undo") standing.pop();
  }
  const files = standing.at(-1)?.files ?? [];
  const keys = new Set(files.flatMap(listDecidedKeys));
  const found = new Map(files.map((file) => [file.path, file.found]));
  const changes = groupChains(edits.filter((edit) => keys.has(editKey(edit))))
    .map(toNetChange)
    .map((change) =>
      found.get(change.path) === undefined
        ? change
        : toChange(change.rawPath, { ...change, after: found.get(change.path) ?? undefined }),
    );
  const paths = changes.map(({ path }) => path);
  if (paths.length > 0) {
    await requireRest(subject.store, subject.session);
    const note = `The user undid a discard, so these files are again as they were before it: ${quotePaths(paths, MAX_NOTED_PATHS)}.`;
    await changeWorkspace(review, { files, note }, (commit) => undoDiscard(subject, changes, commit));
  }
  return { action: "undo", paths, left_in_place: [] };
}

/** The edits that the request covers, by file. Naming either side of a rename covers both. */
async function chooseChains({ subject, request, edits }: Review): Promise<Chain[]> {
  const { action, paths } = request;
  const chains = groupChains(edits).flatMap((chain) => {
    const undecided = chain.filter(({ decision }) => decision === null);
    // Only a discard that names its files takes back a keep.
    const kept = action === "discard" && paths ? chain.filter(({ decision }) => decision === "keep") : [];
    const open = undecided.length > 0 ? undecided : kept;
    if (action === "keep")
      return groupChains(open).filter((it) => it.some(({ foreign }) => foreign) || changesAnything(it));
    return groupChains(reachOfDiscard(open, request)).filter(changesAnything);
  });
  if (!paths) return chains;
  const chosen = new Set(selectEdits(edits, paths, subject.workspaceDir).map(({ rawPath }) => rawPath));
  for (const pair of await findRenames(subject.objects, chains.map(toNetChange))) {
    if (pair.some(({ rawPath }) => chosen.has(rawPath))) for (const { rawPath } of pair) chosen.add(rawPath);
  }
  return chains.filter(([{ rawPath }]) => chosen.has(rawPath));
}

/** A discard goes back as far as the last version that someone else saved and a file tool then changed. */
function reachOfDiscard(edits: Edit[], { paths, step_back, include_unattributed }: ChangeDecision): Edit[] {
  if (step_back) return edits.slice(-1);
  const since = edits.slice(edits.findLastIndex(({ foreign }) => foreign) + 1);
  return include_unattributed || (paths && since.length === 0) ? edits : since;
}

function record(
  { control, subject, actor, request, revision }: Review,
  { files }: Pick<FileDecision, "files">,
  more?: (locked: LockedExecution) => Promise<void>,
): Promise<void> {
  const { execution } = subject;
  return writeExecution(control.store, toExecutionRef(execution), async (locked) => {
    if (revision !== (await revisionOf(locked, execution.id))) {
      throw new HoldfastError("conflict", "The execution's changes were being decided by someone else; try again.");
    }
    const position = (await listFileDecisions(locked, execution.id)).length + 1;
    await addFileDecision(locked, actor.name, { action: request.action, position, files });
    await more?.(locked);
  });
}

/** The files change inside the transaction, so no turn can take the workspace in the middle. */
async function changeWorkspace(
  review: Review,
  { files, note }: Pick<FileDecision, "files"> & { note: string },
  apply: (commit: Commit) => Promise<void>,
): Promise<void> {
  const { control, subject } = review;
  const { session, execution } = subject;
  await apply((changeFiles) =>
    record(review, { files }, async (locked) => {
      await requireRest(locked, locked.session);
      if (locked.session.hostId !== session.hostId) throw atWork(execution.id);
      await addNote(locked, { sessionId: session.id, executionId: null, text: note });
      changeFiles();
    }),
  );
  if (control.store.shared) await saveAfterDiscard(control, subject);
}

const atWork = (executionId: string): HoldfastError =>
  new HoldfastError(
    "conflict",
    `Execution ${executionId} is working in this workspace; wait until it asks or ends, or pause it.`,
  );

async function requireRest(reader: Reader, session: SessionRecord): Promise<void> {
  const working = await findExecutionAtWork(reader, session);
  if (working) throw atWork(working);
}

const explainRefusal =
  (workspaceDir: string) =>
  (cause: unknown): never => {
    const code = systemErrorCode(cause) ?? "";
    if (!["EACCES", "EPERM", "EROFS", "EXDEV", "EBUSY"].includes(code)) throw cause;
    const message = `No file was changed, because the system refused a change in ${workspaceDir} (${code}); check its permissions and mounts.`;
    throw new HoldfastError("conflict", message, { cause });
  };
