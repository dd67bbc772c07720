import { useEffect, useRef } from "preact/hooks";
import { formatAge } from "../../client/format.js";
import type { Approval, ExecutionSummary, Page } from "../../client/index.js";
import { describeCall } from "../../client/narration.js";
import { counted, headOf } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { useAccount } from "../access/account.js";
import { Icon } from "../controls/icon.js";
import { Problem } from "../controls/problem.js";
import type { Notifications } from "../frame/notifications.js";
import { sessionAddress } from "../frame/route.js";
import { type Loaded, useLoad } from "../load.js";
import { Changes } from "../review/changes.js";
import { Card } from "./card.js";
import { type Deck, type Receipt, useDeck, useDeckKeys } from "./deck.js";
import { VerdictLine } from "./verdict.js";
import { REASONS } from "./wording.js";

const MAX_PREVIEW_CHARS = 160;

const previewOf = (approval: Approval): string => visibleLine(headOf(describeCall(approval), MAX_PREVIEW_CHARS));

interface Props {
  waiting: Loaded<Page<Approval>>;
  /** The approval that the address names. */
  wantedId?: string;
  notifications: Notifications;
}

export function InboxPage({ waiting, wantedId, notifications }: Props) {
  const deck = useDeck(waiting.value?.items, { focusFirst: true });
  useDeckKeys(deck, { everywhere: true });
  const wanted = deck.open.find(({ id }) => id === wantedId);
  useEffect(() => wanted && deck.show(wanted), [wanted?.id]);
  const { shown } = deck;

  return (
    <main class={`inbox ${shown ? "" : "is-empty"}`}>
      <h1 class="unseen">Inbox</h1>
      <div class="reading">
        <div class="receipt" role="status">
          {deck.receipt && <ReceiptLine receipt={deck.receipt} />}
          {!deck.receipt && deck.open.length > 0 && (
            <span class="muted">{counted(deck.open.length, "call")} waiting for a decision</span>
          )}
        </div>
        {shown && <Reading key={shown.id} approval={shown} deck={deck} onSent={waiting.reload} />}
        {!shown && waiting.value && <NothingWaiting notifications={notifications} />}
        {!waiting.value && <Problem error={waiting.error} />}
      </div>
      {shown && <Queue deck={deck} hasMore={Boolean(waiting.value?.next_cursor)} />}
    </main>
  );
}

function Reading({ approval, deck, onSent }: { approval: Approval; deck: Deck; onSent(): void }) {
  const { client } = useAccount();
  const { value: execution } = useLoad<ExecutionSummary>(() => client.executions.get(approval.execution_id), []);
  const context = (
    <p class="context clip">
      <a href={sessionAddress(approval.session_id)}>{execution ? visibleLine(execution.title) : "Open the session"}</a>
      {execution && ` · from ${visibleLine(execution.submitted_by)}`}
    </p>
  );
  return (
    <>
      <Card {...{ approval, deck, context, onSent }} />
      {execution && <Changes execution={execution} title="Changes so far" />}
    </>
  );
}

function ReceiptLine({ receipt }: { receipt: Receipt }) {
  return (
    <>
      <VerdictLine verdict={{ words: receipt.words, tone: receipt.tone }} />
      <span class="exact clip muted">{previewOf(receipt.approval)}</span>
      <a href={sessionAddress(receipt.approval.session_id)}>Watch</a>
    </>
  );
}

function Queue({ deck, hasMore }: { deck: Deck; hasMore: boolean }) {
  const list = useRef<HTMLUListElement>(null);
  useEffect(() => {
    // Below the card, as on a phone, the list has no scroll of its own, and must not pull the page down.
    const scrolls = list.current && list.current.scrollHeight > list.current.clientHeight;
    if (scrolls) list.current?.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
  }, [deck.shown?.id]);
  return (
    <section class="queue" aria-labelledby="queue-title">
      <h2 id="queue-title">
        Waiting <span class="muted">{hasMore ? `the oldest ${deck.open.length}` : deck.open.length}</span>
      </h2>
      <ul ref={list}>
        {deck.open.map((approval) => (
          <li key={approval.id}>
            <button
              type="button"
              class={approval.reason}
              aria-current={approval.id === deck.shown?.id}
              onClick={() => deck.show(approval)}
            >
              <Icon name={REASONS[approval.reason].icon} />
              <span class="exact clip">{previewOf(approval)}</span>
              <span class="muted clip">
                {approval.reason !== "policy" && <strong>{REASONS[approval.reason].label} · </strong>}
                {visibleLine(approval.cwd.split("/").at(-1) || approval.cwd)} · {formatAge(approval.created_at)}
              </span>
            </button>
          </li>
        ))}
      </ul>
      <p class="keys muted">
        <kbd>J</kbd> next <kbd>K</kbd> previous
      </p>
    </section>
  );
}

function NothingWaiting({ notifications }: { notifications: Notifications }) {
  return (
    <div class="empty">
      <span class="emblem">
        <Icon name="check" />
      </span>
      <h2>Nothing is waiting</h2>
      <p class="muted">When an agent needs a decision, it stops and asks here.</p>
      <div class="buttons">
        <a class="button" href="#/runs">
          See the runs
        </a>
        {notifications.state === "off" && (
          <button type="button" class="button" onClick={notifications.toggle}>
            <Icon name="bell" />
            Notify me
          </button>
        )}
      </div>
    </div>
  );
}
