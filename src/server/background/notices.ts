// Hands the news that an execution waits or has ended to each receiver that wants it.
import { toExecutionSummary } from "../../api/views.js";
import type { Notice } from "../../api/webhooks.js";
import { errorMessage } from "../../domain/errors.js";
import { LOCAL_ORG_ID } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import type { Logger } from "../../domain/logger.js";
import { shorten } from "../../domain/text.js";
import { addMs } from "../../domain/time.js";
import { type Repeater, repeat } from "../../os/repeat.js";
import { listPendingApprovals } from "../../store/approvals.js";
import { findExecutionRecord } from "../../store/executions.js";
import { dropNoticesBefore, removeMessage } from "../../store/outbox.js";
import type { NotifyMessage, OutboxRecord } from "../../store/records.js";
import { loadSession } from "../../store/sessions.js";
import type { Reader, Store } from "../../store/store.js";
import { deliver, type Sender } from "./outbox.js";
import type { Receiver } from "./receivers.js";

const HOUR_MS = 3_600_000;

type Audience = { receivers: Receiver[]; pageUrl: string };

export const formatApprovalUrl = (pageUrl: string, id: string): string => `${pageUrl}#/inbox/${id}`;
export const formatSessionUrl = (pageUrl: string, id: string): string => `${pageUrl}#/sessions/${id}`;

export function deliverNotices(store: Store, audience: Audience, log: Logger): Repeater[] {
  const senders = audience.receivers.map(({ sender, name }) => deliver(store, sender, log.child({ receiver: name })));
  const notices: Sender = {
    kind: "notify",
    maxInFlight: 32,
    timeoutMs: 4000,
    retryMs: () => 1000,
    async send(record) {
      await fanOut(store, record, audience);
      for (const sender of senders) sender.wake();
    },
  };
  const cleaning = repeat(
    () => dropNoticesBefore(store, addMs(store.now(), -2 * LIMITS.webhooks.retryForMs)),
    HOUR_MS,
    (error) => log.error({ error: errorMessage(error) }, "outbox.failed"),
  );
  return [...senders, deliver(store, notices, log), cleaning];
}

/** Replaces a `notify` message by those of each receiver that wants it, in one transaction. */
async function fanOut(store: Store, { id, payload, createdAt }: OutboxRecord, { receivers, pageUrl }: Audience) {
  if (payload.kind !== "notify") return;
  const wanting = receivers.filter(
    ({ definition: { org_id = LOCAL_ORG_ID, events } }) =>
      org_id === payload.orgId && (events?.includes(payload.event) ?? true),
  );
  const data = wanting.length > 0 && (await loadNoticeData(store, payload));
  if (!data) return;
  const [approval] = data.approvals;
  const url = approval ? formatApprovalUrl(pageUrl, approval.id) : formatSessionUrl(pageUrl, data.execution.session_id);
  const notice: Notice = { type: `execution.${payload.event}`, timestamp: createdAt, data: { url, ...data } };

  await store.write(async (tx) => {
    // Another control plane took the message after this one's time had run out, and has done this.
    if (!(await removeMessage(tx, id))) return;
    for (const receiver of wanting) await receiver.enqueue(tx, notice, payload);
  });
}

/** Undefined when there is nothing left to announce: nobody is called to an approval that has been answered. */
async function loadNoticeData(
  reader: Reader,
  message: NotifyMessage,
): Promise<Omit<Notice["data"], "url"> | undefined> {
  const execution = await findExecutionRecord(reader, message.executionId);
  if (!execution) return undefined;
  const pending = (await listPendingApprovals(reader, execution.id)).filter(({ id }) => message.offerIds.includes(id));
  if (message.event === "waiting" && pending.length === 0) return undefined;
  return {
    execution: toExecutionSummary(execution, await loadSession(reader, execution.sessionId)),
    result: execution.result && shorten(execution.result, LIMITS.webhooks.resultChars),
    approvals: pending.slice(0, LIMITS.webhooks.approvals).map(({ id, shown: { reason, tool, cwd, message } }) => ({
      id,
      reason,
      tool,
      cwd,
      message: shorten(message, LIMITS.webhooks.messageChars),
    })),
  };
}
