import { useEffect, useRef, useState } from "preact/hooks";
import type { Approval, ApprovalReport, DecidedApproval, Decision } from "../../client/index.js";
import { describeOutcome, isFinal } from "../../client/outcome.js";
import { ERROR_STATUS, type Failure, toFailure } from "../../domain/errors.js";
import { canonicalJson } from "../../domain/json.js";
import { useAccount } from "../account.js";
import { useMutation, useQuery } from "../api-hooks.js";
import { clearDrafts } from "../drafts.js";
import type { ApprovalQueue, Attempt } from "./use-queue.js";

const POLL_MS = 1000;

/** The start of the name of each draft that is typed on this approval's card. */
export const draftPrefix = ({ id }: Approval): string => `approval.${id}.`;

/**
 * Follows the server's record of an approval. After a request that failed, only a later read can tell whether the
 * decision counted: `hasCounted` is undefined until there is one.
 */
export function useReport(id: string | undefined, attempt?: Attempt) {
  const { client } = useAccount();
  const read = async () => (id === undefined ? undefined : { attempt, report: await client.approvals.get(id) });
  const { value, error } = useQuery(read, [id, attempt], {
    everyMs: POLL_MS,
    until: (latest) => !latest || isFinal(latest.report),
  });
  const report = value?.report;
  const hasCounted = attempt && report && value.attempt === attempt ? isRecorded(attempt, report) : undefined;
  return { report, hasCounted, error };
}

function isRecorded({ decision }: Attempt, { decisions, args, edited_args }: ApprovalReport): boolean {
  return decisions.some(
    ({ by_you, action, comment = "", edited }) =>
      by_you &&
      action === decision.action &&
      // The server masks a secret in a comment.
      (comment === (decision.comment?.trim() ?? "") || comment.includes("[masked:")) &&
      canonicalJson((edited && edited_args) || args) === canonicalJson(decision.args ?? args),
  );
}

/** What to say of a request that failed, unless the record shows that it counted. */
export function describeFailure({ failure }: Attempt, hasCounted: false | undefined): string {
  if (ERROR_STATUS[failure.code] < 500) return failure.message;
  if (hasCounted === undefined) return "No reply came, so it is not known yet whether your decision counted.";
  return `The server has no record of your decision; send it again. ${failure.message}`;
}

/** An approval only ever gains votes and then closes, so this orders its versions. */
const measureProgress = ({ state, approved_by }: Approval): number =>
  state === "open" ? approved_by.length : Number.MAX_SAFE_INTEGER;

/** Sends this person's decision, and gives the approval as the server last described it. */
export function useDecision(listed: Approval, queue: ApprovalQueue, onSent: () => void) {
  const { client } = useAccount();
  const { mutate, isBusy } = useMutation();
  const [reply, setReply] = useState<DecidedApproval>();
  const [attempt, setAttempt] = useState<Attempt>();
  const isMounted = useRef(true);
  useEffect(
    () => () => {
      isMounted.current = false;
    },
    [],
  );

  // A list may lack an approval that is still open: it is filtered, and it has pages.
  const isListed = queue.pending.some(({ id }) => id === listed.id);
  const { report, hasCounted, error: readError } = useReport(isListed && !attempt ? undefined : listed.id, attempt);
  const approval = [reply, report].reduce<Approval>(
    (latest, other) => (other && measureProgress(other) > measureProgress(latest) ? other : latest),
    listed,
  );
  const isGone = readError?.code === "not_found";
  const isClosed = !isBusy && (approval.state !== "open" || isGone);

  function finish(decided: DecidedApproval): void {
    clearDrafts(draftPrefix(decided));
    setReply(decided);
    setAttempt(undefined);
    queue.dismiss({ approval: decided });
  }
  useEffect(() => {
    if (hasCounted && report) finish(report);
  }, [hasCounted]);

  const decide = (decision: Attempt["decision"]): Promise<void> =>
    mutate(async () => {
      setAttempt(undefined);
      try {
        finish(await client.approvals.decide(listed.id, { ...decision, binding: listed.binding } satisfies Decision));
      } catch (cause) {
        const failed = { decision, failure: toFailure(cause) };
        // The person may have gone on to another card, and must still hear whether this decision counted.
        if (isMounted.current) setAttempt(failed);
        else queue.dismiss({ approval: listed, attempt: failed });
      } finally {
        onSent();
      }
    });

  const failure: Pick<Failure, "message"> | undefined =
    attempt && !hasCounted && !isClosed ? { message: describeFailure(attempt, hasCounted) } : undefined;
  const closed = isClosed && report?.state !== "open" ? report : undefined;
  return {
    approval,
    /** Set once it is closed. */
    report: closed,
    outcome: closed && describeOutcome(closed),
    decide,
    isBusy,
    isClosed,
    hasLost: isClosed && hasCounted === false,
    error: isGone ? readError : failure,
  };
}
