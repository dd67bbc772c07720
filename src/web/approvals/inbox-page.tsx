import { useEffect, useMemo, useRef } from "preact/hooks";
import { hasFilters, toApprovalFilter, WAITING_STATES } from "../../client/filters.js";
import { formatAge } from "../../client/format.js";
import type { Approval, Page } from "../../client/index.js";
import { LIMITS } from "../../domain/limits.js";
import { formatCount } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { useAccount } from "../account.js";
import { type QueryResult, useQuery } from "../api-hooks.js";
import { Checkout } from "../components/checkout.js";
import { Button, PageButtons } from "../components/controls.js";
import { Icon } from "../components/icon.js";
import { EmptyState, ErrorMessage } from "../components/status.js";
import { type Route, sessionHref, toHref } from "../router.js";
import { SearchForm } from "../search/search-form.js";
import { type ListAddress, readListAddress, useList } from "../search/use-list.js";
import { BoundChanges } from "./bound-changes.js";
import { ApprovalCard } from "./card.js";
import { formatPreview, REASONS } from "./details.js";
import type { Notifications } from "./notifications.js";
import { ReceiptLine } from "./receipt.js";
import { type ApprovalQueue, useApprovalQueue, useQueueShortcuts } from "./use-queue.js";

const POLL_MS = 1000;

const STATES = Object.fromEntries(
  Object.entries(WAITING_STATES).map(([name, reason]) => [name, REASONS[reason].label]),
);

interface Props {
  /** The first page of all that waits. */
  waiting: QueryResult<Page<Approval>>;
  route: Route & { page: "inbox" };
  notifications: Notifications;
}

const isNarrowed = ({ filters, cursors }: ListAddress): boolean => hasFilters(filters) || cursors.length > 0;

export function InboxPage({ waiting, route, notifications }: Props) {
  const { client } = useAccount();
  const address = readListAddress("inbox", route.query);
  const narrowed = useList(
    address,
    async (page) =>
      isNarrowed(address)
        ? client.approvals.list({ ...page, ...toApprovalFilter(address.filters), limit: LIMITS.inbox.approvals })
        : undefined,
    POLL_MS,
  );
  const list = isNarrowed(address) ? narrowed : waiting;
  const all = waiting.value?.items ?? [];
  const suggestions = { repository: all.map(({ repository }) => repository), branch: all.map(({ branch }) => branch) };
  // Each address that the person goes to starts the queue afresh, even one that it has started from before.
  const visits = useRef(0);
  const visit = useMemo(() => ++visits.current, [route]);

  return (
    <main class="inbox">
      <h1 class="unseen">Inbox</h1>
      <SearchForm label="Search what is waiting" states={STATES} {...{ address, suggestions }} />
      <Queue key={visit} {...{ list, route, address, notifications }} />
    </main>
  );
}

type QueueProps = Omit<Props, "waiting"> & { list: Props["waiting"]; address: ListAddress };

function Queue({ list, route, address, notifications }: QueueProps) {
  const { client } = useAccount();
  const linked = useQuery(async () => (route.id ? client.approvals.get(route.id) : undefined), []);
  const queue = useApprovalQueue(list.value?.items, {
    focusFirst: !document.activeElement?.closest("search"),
    first: route.id === undefined ? undefined : (linked.value ?? "awaited"),
  });
  useQueueShortcuts(queue, { everywhere: true });
  const shown = queue.current;
  const awaitsLinked = route.id !== undefined && !linked.value && !shown && !queue.receipt;

  // The address names the card on show. Replacing it this way is no navigation, so the queue stays as it is.
  const written = useRef(location.hash);
  useEffect(() => {
    const hasLeft = location.hash !== written.current;
    if (hasLeft || (!shown && !queue.receipt)) return;
    history.replaceState(null, "", toHref({ ...route, id: shown?.id }));
    written.current = location.hash;
  }, [shown?.id]);

  const hasMore = Boolean(list.value?.next_cursor);
  return (
    <>
      <div class="reading">
        <div class="receipt" role="status">
          {queue.receipt && <ReceiptLine key={queue.receipt.approval.id} receipt={queue.receipt} />}
          {!queue.receipt && queue.pending.length > 0 && (
            <span class="muted">
              {hasMore && "Over "}
              {formatCount(queue.pending.length, isNarrowed(address) ? "matching call" : "call")} waiting for a decision
            </span>
          )}
        </div>
        {shown && <CurrentApproval key={shown.id} approval={shown} queue={queue} onSent={list.reload} />}
        {awaitsLinked && linked.error && (
          <EmptyState icon="warning" title="This link opens no approval">
            <p class="muted">
              {linked.error.code === "not_found" ? "Its session may have been deleted." : linked.error.message}
            </p>
            <a class="button" href="#/inbox">
              See what is waiting
            </a>
          </EmptyState>
        )}
        {!shown && !awaitsLinked && list.value && queue.pending.length === 0 && (
          <EmptyInbox {...{ address, notifications }} />
        )}
        {!list.value && <ErrorMessage error={list.error} />}
      </div>
      <QueueList queue={queue} address={address} page={list.value} />
    </>
  );
}

function CurrentApproval({ approval, queue, onSent }: { approval: Approval; queue: ApprovalQueue; onSent(): void }) {
  const { client } = useAccount();
  const { value: execution } = useQuery(() => client.executions.get(approval.execution_id), []);
  const context = (
    <p class="context clip">
      <a href={sessionHref(approval.session_id)}>{execution ? visibleLine(execution.title) : "Open the session"}</a>
      {execution && ` · from ${visibleLine(execution.submitted_by)}`}
    </p>
  );
  return (
    <>
      <ApprovalCard {...{ approval, queue, context, onSent }} />
      <BoundChanges approvalId={approval.id} />
    </>
  );
}

function QueueList({ queue, address, page }: { queue: ApprovalQueue; address: ListAddress; page?: Page<Approval> }) {
  const next = page?.next_cursor;
  const list = useRef<HTMLUListElement>(null);
  useEffect(() => {
    // Below the card, as on a phone, the list has no scroll of its own, and must not pull the page down.
    const scrolls = list.current && list.current.scrollHeight > list.current.clientHeight;
    if (scrolls) list.current?.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
  }, [queue.current?.id]);
  return (
    <section class="queue" aria-labelledby="queue-title">
      <h2 id="queue-title">
        Waiting <span class="muted">{page && `${queue.pending.length}${next ? "+" : ""}`}</span>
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
              <span class="muted">
                {approval.reason !== "policy" && <strong>{REASONS[approval.reason].label} · </strong>}
                {formatAge(approval.created_at)} · <Checkout {...approval} />
              </span>
            </button>
          </li>
        ))}
      </ul>
      <PageButtons labels={["Older", "Newer"]} cursors={address.cursors} next={next} onChange={address.setCursors} />
      <p class="keys muted">
        <kbd>J</kbd> next <kbd>K</kbd> previous
      </p>
    </section>
  );
}

function EmptyInbox({ address, notifications }: { address: ListAddress; notifications: Notifications }) {
  if (isNarrowed(address)) {
    return (
      <EmptyState icon="check" title="No waiting call matches">
        <Button label="Show all that is waiting" onClick={() => address.setFilters({})} />
      </EmptyState>
    );
  }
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
