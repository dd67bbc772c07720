import { useEffect, useRef } from "preact/hooks";
import { formatAge } from "../../client/format.js";
import type { Approval, ExecutionSummary, Page } from "../../client/index.js";
import { describeCall } from "../../client/narration.js";
import { firstChars, formatCount } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { useAccount } from "../account.js";
import { type QueryResult, useQuery } from "../api-hooks.js";
import { Button } from "../components/controls.js";
import { Icon } from "../components/icon.js";
import { DecisionLine, EmptyState, ErrorMessage } from "../components/status.js";
import { Changes } from "../review/changes.js";
import { sessionHref } from "../router.js";
import { ApprovalCard } from "./card.js";
import { REASONS } from "./details.js";
import type { Notifications } from "./notifications.js";
import { type ApprovalQueue, type Receipt, useApprovalQueue, useQueueShortcuts } from "./use-queue.js";

const MAX_PREVIEW_CHARS = 160;

const formatPreview = (approval: Approval): string =>
  visibleLine(firstChars(describeCall(approval), MAX_PREVIEW_CHARS));

interface Props {
  waiting: QueryResult<Page<Approval>>;
  /** The approval that the address names. */
  wantedId?: string;
  notifications: Notifications;
}

export function InboxPage({ waiting, wantedId, notifications }: Props) {
  const queue = useApprovalQueue(waiting.value?.items, { focusFirst: true });
  useQueueShortcuts(queue, { everywhere: true });
  const wanted = queue.pending.find(({ id }) => id === wantedId);
  useEffect(() => wanted && queue.show(wanted), [wanted?.id]);
  const shown = queue.current;

  return (
    <main class={`inbox ${shown ? "" : "is-empty"}`}>
      <h1 class="unseen">Inbox</h1>
      <div class="reading">
        <div class="receipt" role="status">
          {queue.receipt && <ReceiptLine receipt={queue.receipt} />}
          {!queue.receipt && queue.pending.length > 0 && (
            <span class="muted">{formatCount(queue.pending.length, "call")} waiting for a decision</span>
          )}
        </div>
        {shown && <CurrentApproval key={shown.id} approval={shown} queue={queue} onSent={waiting.reload} />}
        {!shown && waiting.value && <EmptyInbox notifications={notifications} />}
        {!waiting.value && <ErrorMessage error={waiting.error} />}
      </div>
      {shown && <QueueList queue={queue} hasMore={Boolean(waiting.value?.next_cursor)} />}
    </main>
  );
}

function CurrentApproval({ approval, queue, onSent }: { approval: Approval; queue: ApprovalQueue; onSent(): void }) {
  const { client } = useAccount();
  const { value: execution } = useQuery<ExecutionSummary>(() => client.executions.get(approval.execution_id), []);
  const context = (
    <p class="context clip">
      <a href={sessionHref(approval.session_id)}>{execution ? visibleLine(execution.title) : "Open the session"}</a>
      {execution && ` · from ${visibleLine(execution.submitted_by)}`}
    </p>
  );
  return (
    <>
      <ApprovalCard {...{ approval, queue, context, onSent }} />
      {execution && <Changes execution={execution} title="Changes so far" />}
    </>
  );
}

function ReceiptLine({ receipt }: { receipt: Receipt }) {
  return (
    <>
      <DecisionLine decision={{ words: receipt.words, tone: receipt.tone }} />
      <span class="exact clip muted">{formatPreview(receipt.approval)}</span>
      <a href={sessionHref(receipt.approval.session_id)}>Watch</a>
    </>
  );
}

function QueueList({ queue, hasMore }: { queue: ApprovalQueue; hasMore: boolean }) {
  const list = useRef<HTMLUListElement>(null);
  useEffect(() => {
    // Below the card, as on a phone, the list has no scroll of its own, and must not pull the page down.
    const scrolls = list.current && list.current.scrollHeight > list.current.clientHeight;
    if (scrolls) list.current?.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
  }, [queue.current?.id]);
  return (
    <section class="queue" aria-labelledby="queue-title">
      <h2 id="queue-title">
        Waiting <span class="muted">{hasMore ? `the oldest ${queue.pending.length}` : queue.pending.length}</span>
      </h2>
      <ul ref={list}>
        {queue.pending.map((approval) => (
          <li key={approval.id}>
            <button
              type="button"
              class={approval.reason}
              aria-current={approval.id === queue.current?.id}
              onClick={() => queue.show(approval)}
            >
              <Icon name={REASONS[approval.reason].icon} />
              <span class="exact clip">{formatPreview(approval)}</span>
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

function EmptyInbox({ notifications }: { notifications: Notifications }) {
  return (
    <EmptyState icon="check" title="Nothing is waiting">
      <p class="muted">When an agent needs a decision, it stops and asks here.</p>
      <div class="buttons">
        <a class="button" href="#/runs">
          See the runs
        </a>
        {notifications.state === "off" && <Button label="Notify me" icon="bell" onClick={notifications.toggle} />}
      </div>
    </EmptyState>
  );
}
