import type { ComponentChildren } from "preact";
import { useEffect, useId, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { formatAge } from "../../client/format.js";
import type { Approval } from "../../client/index.js";
import { hasRole, useAccount } from "../access/account.js";
import { Icon } from "../controls/icon.js";
import { Problem } from "../controls/problem.js";
import { WholeCall } from "./call.js";
import { type Choice, choicesOf } from "./choices.js";
import { useDecision } from "./decision.js";
import { type Deck, isPlainKey } from "./deck.js";
import { Exhibits } from "./exhibits.js";
import { Facts } from "./facts.js";
import { useSteadiness } from "./steadiness.js";
import { Step } from "./step.js";
import { VerdictLine } from "./verdict.js";
import { REASONS, titleOf } from "./wording.js";

const CLOSED_CARD_STAYS_MS = 6000;

interface Props {
  approval: Approval;
  deck: Deck;
  /** A line about the run. Without it the card stands under its transcript, which has the agent's words too. */
  context?: ComponentChildren;
  onSent(): void;
}

/** One approval. It must be keyed by the approval's id, so that nothing of one card carries over to the next. */
export function Card({ approval, deck, context, onSent }: Props) {
  const { me } = useAccount();
  const [card, controls] = [useRef<HTMLElement>(null), useRef<HTMLDivElement>(null)];
  const titleId = useId();
  const [stepName, setStepName] = useState<Choice["name"]>();
  const { decide, isBusy, isClosed, hasLost, closing, error } = useDecision(approval, deck, onSent);
  const choices = hasRole(me, "approver") ? choicesOf(approval, me) : [];
  const step = choices.find(({ name }) => name === stepName);
  const steadiness = useSteadiness(controls, step?.name ?? choices.map(({ name }) => name).join());
  const isReady = steadiness.isSteady && !isBusy;
  const putAway = (): void => deck.leave({ ...(closing ?? CLOSED), approval: { ...approval, state: "replaced" } });

  useLayoutEffect(() => {
    if (deck.askedFor === 0) return;
    card.current?.focus({ preventScroll: true });
    card.current?.firstElementChild?.scrollIntoView({ block: "nearest" });
    steadiness.disturb();
  }, [deck.askedFor]);

  // It goes by itself only where no other card would take its place under someone's hand.
  const mayGo = closing && !hasLost && !step && (deck.open.length === 0 || choices.length === 0);
  useEffect(() => {
    const timer = mayGo ? setTimeout(putAway, CLOSED_CARD_STAYS_MS) : undefined;
    return () => clearTimeout(timer);
  }, [mayGo]);

  function choose(input: KeyboardEvent | MouseEvent, choice: Choice): void {
    input.preventDefault();
    if (isBusy || !steadiness.takes(input)) return;
    if (input instanceof KeyboardEvent && wasBelowTheFold(controls.current)) steadiness.disturb();
    else if (choice.step) setStepName(choice.name);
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
    steadiness.disturb();
    if (step) event.preventDefault();
    if (step?.step?.warning) goBack();
  }
  function goBack(): void {
    setStepName(undefined);
    card.current?.focus({ preventScroll: true });
  }

  const reason = REASONS[approval.reason];
  const call = useMemo(() => <WholeCall tool={approval.tool} args={approval.args} />, []);
  const exhibits = useMemo(() => <Exhibits exhibits={approval.exhibits} />, []);
  const buttonOf = (choice: Choice) => (
    <button
      key={choice.name}
      type="button"
      class={`button ${choice.look}`}
      aria-disabled={!isReady}
      aria-keyshortcuts={choice.key}
      onClick={(event) => choose(event, choice)}
    >
      {choice.label}
      <kbd data-key={choice.key.toUpperCase()} />
    </button>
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
        <Pager approval={approval} deck={deck} />
      </div>
      <div class="card-body">
        <div>
          <h2 id={titleId}>{titleOf(approval)}</h2>
          {context}
        </div>
        {approval.reason === "outcome_unknown" && (
          <p>
            It was started, and may have done <strong>all, part or none</strong> of its work. Check what it touched
            before you answer.
          </p>
        )}
        {call}
        {exhibits}
        <Facts approval={approval} withRationale={context !== undefined} />
      </div>
      <div class="card-foot" ref={controls}>
        {step && (
          <Step
            {...{ approval, isReady, isClosed }}
            choice={step}
            onConfirm={(input, decision) => steadiness.takes(input) && decide(decision)}
            onBack={goBack}
          />
        )}
        {!step && !isClosed && choices.length > 0 && (
          <div class="choices">
            <div class="buttons main">{choices.filter(({ look }) => look !== "quiet").map(buttonOf)}</div>
            <div class="buttons lasting">{choices.filter(({ look }) => look === "quiet").map(buttonOf)}</div>
          </div>
        )}
        {!isClosed && choices.length === 0 && (
          <p class="muted">Deciding takes the approver role, and yours is {me.role}.</p>
        )}
        {isClosed && (
          <div class="closing">
            <div role="alert">
              {closing && <VerdictLine verdict={closing} />}
              {closing && hasLost && <p class="muted">That came first, so your decision did not count.</p>}
            </div>
            <button type="button" class="button" onClick={putAway}>
              {deck.open.some(({ id }) => id !== approval.id) ? "Next" : "Dismiss"}
            </button>
          </div>
        )}
        <Problem error={error} />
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

const CLOSED = { words: "No longer waiting", tone: "plain" } as const;

function Pager({ approval, deck }: { approval: Approval; deck: Deck }) {
  const index = deck.open.findIndex(({ id }) => id === approval.id);
  if (index < 0 || deck.open.length < 2) return null;
  return (
    <span class="pager">
      <button type="button" aria-label="Previous approval" disabled={index === 0} onClick={() => deck.move(-1)}>
        <Icon name="left" />
      </button>
      {index + 1} of {deck.open.length}
      <button
        type="button"
        aria-label="Next approval"
        disabled={index === deck.open.length - 1}
        onClick={() => deck.move(1)}
      >
        <Icon name="right" />
      </button>
    </span>
  );
}
