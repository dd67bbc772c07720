import type { ComponentChildren } from "preact";
import { useEffect, useId, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { formatAge } from "../../client/format.js";
import type { Approval } from "../../client/index.js";
import { hasRole, useAccount } from "../account.js";
import { Button } from "../components/controls.js";
import { Icon } from "../components/icon.js";
import { DecisionLine, ErrorMessage } from "../components/status.js";
import { clearDrafts, useDraft } from "../drafts.js";
import { toHref } from "../router.js";
import { type Choice, ConfirmStep, listChoices, takesWords } from "./choices.js";
import { ApprovalDetails, CallArguments, EditedCall, Exhibits, formatApprovalTitle, REASONS } from "./details.js";
import { AnswerForm, QuestionText } from "./question.js";
import { draftPrefix, useDecision } from "./use-decision.js";
import { useInputGuard } from "./use-input-guard.js";
import { type ApprovalQueue, isPlainKey } from "./use-queue.js";

const CLOSED_CARD_STAYS_MS = 6000;

interface Props {
  approval: Approval;
  queue: ApprovalQueue;
  /** A line about the run. Without it the card stands under its transcript, which has the agent's words too. */
  context?: ComponentChildren;
  onSent(): void;
}

/** One approval. It must be keyed by the approval's id, so that nothing of one card carries over to the next. */
export function ApprovalCard({ approval: listed, queue, context, onSent }: Props) {
  const { me } = useAccount();
  const [card, controls] = [useRef<HTMLElement>(null), useRef<HTMLDivElement>(null)];
  const titleId = useId();
  const { approval, report, outcome, decide, isBusy, isClosed, hasLost, error } = useDecision(listed, queue, onSent);
  const [wasOpen] = useState(listed.state === "open");
  const [chosenKey, setChosenKey] = useState<string>();
  const [keptKey, setKeptKey] = useDraft(`${draftPrefix(listed)}step`);
  const isQuestion = approval.reason === "question";
  const choices = hasRole(me, "approver") && !isQuestion ? listChoices(approval, me) : [];
  const step = choices.find(({ key }) => key === (chosenKey ?? keptKey));
  const guard = useInputGuard(controls, step?.key ?? choices.map(({ key }) => key).join());
  const isReady = guard.isArmed && !isBusy;
  const dismiss = (): void => queue.dismiss({ approval: report ?? approval });

  useLayoutEffect(() => {
    if (queue.focusRequest === 0) return;
    card.current?.focus({ preventScroll: true });
    card.current?.firstElementChild?.scrollIntoView({ block: "nearest" });
    guard.reset();
  }, [queue.focusRequest]);

  // A closed card is dismissed by a timer only if no card that takes input would replace it.
  const nextTakesInput = queue.pending.some(({ reason }) =>
    hasRole(me, reason === "question" ? "submitter" : "approver"),
  );
  const autoDismisses = wasOpen && report && !hasLost && !step && !nextTakesInput;
  useEffect(() => {
    const timer = autoDismisses ? setTimeout(dismiss, CLOSED_CARD_STAYS_MS) : undefined;
    return () => clearTimeout(timer);
  }, [Boolean(autoDismisses)]);

  function choose(input: KeyboardEvent | MouseEvent, choice: Choice): void {
    input.preventDefault();
    if (isBusy || !guard.accepts(input)) return;
    if (input instanceof KeyboardEvent && wasBelowTheFold(controls.current)) guard.reset();
    else if (choice.step) openStep(choice);
    else void decide(choice.decision);
  }
  function onKeyDown(event: KeyboardEvent): void {
    if (event.key === "Enter" && event.repeat && event.target instanceof HTMLButtonElement) event.preventDefault();
    const pressesButton = event.key === " " && event.target instanceof HTMLButtonElement;
    if (!isPlainKey(event) || pressesButton) return;
    const choice = step || isClosed ? undefined : choices.find(({ key }) => key === event.key.toLowerCase());
    if (choice) {
      choose(event, choice);
      return;
    }
    // A stray letter means that the person is typing: neither the next letter nor Enter is a decision.
    guard.reset();
    if (step) event.preventDefault();
    if (step?.step?.warning) goBack();
  }
  function openStep(choice: Choice): void {
    setChosenKey(choice.key);
    if (takesWords(choice)) setKeptKey(choice.key);
  }
  function goBack(): void {
    setChosenKey(undefined);
    setKeptKey(undefined);
    clearDrafts(draftPrefix(approval));
    card.current?.focus({ preventScroll: true });
  }

  const reason = REASONS[approval.reason];
  const call = useMemo(
    () =>
      isQuestion ? <QuestionText approval={approval} /> : <CallArguments tool={approval.tool} args={approval.args} />,
    [],
  );
  const exhibits = useMemo(() => <Exhibits exhibits={approval.exhibits} />, []);
  const renderChoice = (choice: Choice) => (
    <Button
      key={choice.key}
      label={choice.label}
      look={choice.look}
      shortcut={choice.key.toUpperCase()}
      aria-disabled={!isReady}
      aria-keyshortcuts={choice.key}
      onClick={(event) => choose(event, choice)}
    />
  );

  return (
    <article
      ref={card}
      class={`card ${approval.reason} ${isClosed ? "closed" : ""}`}
      tabIndex={-1}
      aria-labelledby={titleId}
      onKeyDown={onKeyDown}
    >
      <div class="card-head">
        <Icon name={reason.icon} />
        <strong>{isClosed ? "No longer waiting" : reason.label}</strong>
        <time dateTime={approval.created_at}>{formatAge(approval.created_at)}</time>
        <Pager approval={approval} queue={queue} />
      </div>
      <div class="card-body">
        <div>
          <h2 id={titleId}>{formatApprovalTitle(approval)}</h2>
          {context}
        </div>
        {approval.reason === "outcome_unknown" && (
          <p>
            It was started, and may have done <strong>all, part or none</strong> of its work. Check what it touched
            before you answer.
          </p>
        )}
        {report?.edited_args ? (
          <EditedCall tool={approval.tool} args={report.edited_args} original={approval.args} />
        ) : (
          call
        )}
        {exhibits}
        <ApprovalDetails approval={approval} withRationale={context !== undefined} />
        {context === undefined && approval.reason === "workspace_changed" && (
          <a href={toHref({ page: "inbox", id: approval.id })}>See the files that this approval is for</a>
        )}
      </div>
      <div class="card-foot" ref={controls}>
        {step && (
          <ConfirmStep
            {...{ approval, isReady, isClosed }}
            choice={step}
            takesFocus={chosenKey !== undefined}
            onConfirm={(input, decision) => guard.accepts(input) && decide(decision)}
            onBack={goBack}
          />
        )}
        {!step && !isClosed && choices.length > 0 && (
          <div class="choices">
            <div class="buttons main">{choices.filter(({ look }) => look !== "quiet").map(renderChoice)}</div>
            <div class="buttons lasting">{choices.filter(({ look }) => look === "quiet").map(renderChoice)}</div>
          </div>
        )}
        {!isClosed && isQuestion && (
          <AnswerForm
            {...{ approval, isReady }}
            onReply={(input, decision) => guard.accepts(input) && decide(decision)}
          />
        )}
        {!isClosed && !isQuestion && choices.length === 0 && (
          <p class="muted">Deciding takes the approver role, and yours is {me.role}.</p>
        )}
        {isClosed && (
          <div class="closing">
            <div role="alert">
              {outcome && <DecisionLine decision={outcome} />}
              {outcome && hasLost && <p class="muted">That came first, so your decision did not count.</p>}
              {report?.next_approval_id && (
                <a href={toHref({ page: "inbox", id: report.next_approval_id })}>Open the newer approval</a>
              )}
            </div>
            <Button label={queue.pending.some(({ id }) => id !== approval.id) ? "Next" : "Dismiss"} onClick={dismiss} />
          </div>
        )}
        <ErrorMessage error={error} />
      </div>
    </article>
  );
}

/** Brings the buttons into view. If they were out of sight, so may the end of the call have been. */
function wasBelowTheFold(controls: HTMLElement | null): boolean {
  if (!controls) return false;
  const { top, height } = controls.getBoundingClientRect();
  controls.scrollIntoView({ block: "nearest" });
  return top - controls.getBoundingClientRect().top > height;
}

function Pager({ approval, queue }: { approval: Approval; queue: ApprovalQueue }) {
  const index = queue.pending.findIndex(({ id }) => id === approval.id);
  const count = queue.pending.length;
  if (index < 0 || count < 2) return null;
  return (
    <span class="pager">
      <button type="button" aria-label="Previous approval" disabled={index === 0} onClick={() => queue.move(-1)}>
        <Icon name="left" />
      </button>
      {index + 1} of {count}
      <button type="button" aria-label="Next approval" disabled={index === count - 1} onClick={() => queue.move(1)}>
        <Icon name="right" />
      </button>
    </span>
  );
}
