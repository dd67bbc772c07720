import { isDeepStrictEqual } from "node:util";
import type { ChangeDecision, ChangeOutcome } from "../../api/review.js";
import { HoldfastError, systemErrorCode } from "../../domain/errors.js";
import type { Logger } from "../../domain/logger.js";
import { mapPaced } from "../../os/cancellation.js";
import { sendHostRequest } from "../../store/host-requests.js";
import { toExecutionRef, writeExecution } from "../../store/locked-execution.js";
import type { HostRequest } from "../../store/records.js";
import { addFileDecision, countFileDecisions, listFileDecisions, listSpans } from "../../store/review.js";
import type { Reader } from "../../store/store.js";
import { checkOwnWork } from "../access.js";
import { type Control, operation } from "../control.js";
import { findExecution } from "../executions.js";
import { openReview } from "./context.js";
import { type DecisionContext, discard, undo } from "./discard.js";
import { type Chain, changesAnything, type Edit, groupChains, selectEdits, toDecidedFile } from "./edits.js";
import { atWork } from "./hold-workspace.js";
import { loadEdits } from "./load-edits.js";
import { joinRenames, listNetChanges, listSides, type NetChange, selectVersions } from "./net-changes.js";

const MAX_ATTEMPTS = 3;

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
export async function applyChangeDecision(control: Control, asked: HostRequest): Promise<ChangeOutcome> {
  const { actor, request } = asked;
  const review = await openReview(control, actor, asked.executionId);
  const { store, execution, session } = review;
  checkRequest(request);
  // A discard changes files, so it is made on the host that has them.
  if (request.action !== "keep" && !review.isHere && session.hostId !== null) {
    const outcome = session.workspaceDir && (await sendHostRequest(store, session.hostId, asked));
    if (outcome) return outcome;
    const message = `Nothing was discarded, because no worker that has the files of ${session.id} answered; start the one on its host, or continue the session so that another takes it, and discard again.`;
    throw new HoldfastError("conflict", message);
  }

  for (let attempt = 1; ; attempt++) {
    const state = await loadState(store, execution.id);
    const isStale = async (reader: Reader) =>
      (await countFileDecisions(reader, execution.id)) !== state.decisions.length ||
      !isDeepStrictEqual(state.spans, await listSpans(reader, execution.id));
    const record: DecisionContext["record"] = (files, more) =>
      writeExecution(store, toExecutionRef(execution), async (locked) => {
        if (await isStale(locked))
          throw new HoldfastError("conflict", "The execution's changes were being decided by someone else; try again.");
        await addFileDecision(locked, actor.name, {
          action: request.action,
          position: state.decisions.length + 1,
          files,
        });
        await more?.(locked);
      });
    try {
      if (state.spans.at(-1)?.endedAt === null) throw atWork(execution.id);
      const context = { ...review, ...state, request, record, edits: await loadEdits(review, state.spans) };
      return await decide(context).catch((error: unknown) => explainRefusal(error, review.workspaceDir));
    } catch (error) {
      // Whatever went wrong may only be that another decision or turn got in first. An undo would take the next discard.
      const mayRetry = attempt < MAX_ATTEMPTS && request.action !== "undo" && !request.step_back;
      if (!mayRetry || !(await isStale(store))) throw error;
    }
  }
}

function checkRequest({ action, paths, versions, include_unattributed, step_back }: ChangeDecision): void {
  const refuse = (message: string) => new HoldfastError("invalid_request", message);
  if (action === "undo" && paths)
    throw refuse("An undo takes back the whole of the latest discard; leave out the paths.");
  if (paths && versions) throw refuse("Name the changes by their paths or by their versions, not both.");
  if ((include_unattributed || step_back) && !paths && !versions)
    throw refuse("This can take back a person's change, so name the files or directories in which to do it.");
}

/** Changes whenever what there is to decide does. */
async function loadState(reader: Reader, executionId: string) {
  return { spans: await listSpans(reader, executionId), decisions: await listFileDecisions(reader, executionId) };
}

async function decide(context: DecisionContext): Promise<ChangeOutcome> {
  const { action, versions } = context.request;
  const shown = versions && (await chooseShown(context, versions));
  if (action === "undo") return undo(context);
  const chains = shown ?? (await chooseChains(context));
  if (action === "discard") return discard(context, chains);
  if (chains.length > 0) await context.record(await mapPaced(chains, toDecidedFile));
  return { action: "keep", paths: chains.map(([{ path }]) => path), left_in_place: [] };
}

/** The edits behind the rows of the diff that have these versions, by file. */
async function chooseShown({ request, edits, objects }: DecisionContext, versions: string[]): Promise<Chain[]> {
  const all = await listNetChanges(objects, edits);
  const chosen = (await selectVersions(all, versions))
    .filter(({ decision }) => decision === null || (decision === "keep" && request.action === "discard"))
    .flatMap(listSides);
  const covered = new Set(chosen.flatMap(({ chain }) => chain));
  const chains = groupChains(edits.filter((edit) => covered.has(edit)));
  if (request.action !== "discard") return chains;
  refuseLaterChanges(all, covered, edits);
  return chains.flatMap((chain) => groupChains(selectForDiscard(chain, request))).filter(changesAnything);
}

/** Taking back an earlier change to a file would take its later ones too. */
function refuseLaterChanges(all: readonly NetChange[], covered: Set<Edit>, edits: readonly Edit[]): void {
  const standing = new Set(
    all.flatMap(listSides).flatMap(({ chain, decision }) => (decision === "discard" ? [] : chain)),
  );
  const begun = new Set<string>();
  for (const edit of edits) {
    if (covered.has(edit)) begun.add(edit.path);
    else if (begun.has(edit.path) && standing.has(edit)) {
      const message = `Nothing was discarded, because ${JSON.stringify(edit.path)} was changed again afterwards; discard its later change first.`;
      throw new HoldfastError("discard_conflict", message);
    }
  }
}

/** The edits that the request covers, by file. Naming either side of a rename covers both. */
async function chooseChains({ request, edits, objects, workspaceDir }: DecisionContext): Promise<Chain[]> {
  const { action, paths } = request;
  const chainsByFile = await mapPaced(groupChains(edits), (chain) => {
    const undecided = chain.filter(({ decision }) => decision === null);
    // Only a discard that names its files takes back a keep.
    const kept = action === "discard" && paths ? chain.filter(({ decision }) => decision === "keep") : [];
    const open = undecided.length > 0 ? undecided : kept;
    if (action === "keep")
      return groupChains(open).filter((it) => it.some(({ foreign }) => foreign) || changesAnything(it));
    return groupChains(selectForDiscard(open, request)).filter(changesAnything);
  });
  const chains = chainsByFile.flat();
  if (!paths) return chains;
  const chosen = new Set((await selectEdits(edits, paths, workspaceDir)).map(({ rawPath }) => rawPath));
  for (const sides of (await joinRenames(objects, chains)).map(listSides)) {
    if (sides.some(({ rawPath }) => chosen.has(rawPath))) for (const { rawPath } of sides) chosen.add(rawPath);
  }
  return chains.filter(([{ rawPath }]) => chosen.has(rawPath));
}

/** A discard goes back as far as the last version that someone else saved and a file tool then changed. */
function selectForDiscard(edits: Edit[], request: ChangeDecision): Edit[] {
  const { paths, versions, step_back, include_unattributed } = request;
  if (step_back) return edits.slice(-1);
  const since = edits.slice(edits.findLastIndex(({ foreign }) => foreign) + 1);
  return include_unattributed || ((paths || versions) && since.length === 0) ? edits : since;
}

export function explainRefusal(cause: unknown, workspaceDir: string): never {
  const code = systemErrorCode(cause) ?? "";
  if (!["EACCES", "EPERM", "EROFS", "EXDEV", "EBUSY"].includes(code)) throw cause;
  const message = `No file was changed, because the system refused a change in ${workspaceDir} (${code}); check its permissions and mounts.`;
  throw new HoldfastError("conflict", message, { cause });
}
