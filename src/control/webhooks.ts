import type { Notice, WebhookDefinition } from "../api/admin.js";
import { summaryOf } from "../api/views.js";
import { computeDigest, LOCAL_ORG_ID } from "../domain/ids.js";
import { LIMITS } from "../domain/limits.js";
import { shorten } from "../domain/text.js";
import { listPendingApprovals } from "../store/approvals.js";
import { findExecutionRecord } from "../store/executions.js";
import { enqueue, removeMessage } from "../store/outbox.js";
import type { NotifyMessage, OutboxRecord } from "../store/records.js";
import { loadSession } from "../store/sessions.js";
import type { Reader, Store } from "../store/store.js";
import { slackMessageOf } from "./webhooks-format.js";

/** A receiver's queue in the outbox. Its address may be a secret, so only a digest is stored. */
export function queueOf({
  url,
  format = "json",
  org_id = LOCAL_ORG_ID,
  events,
}: WebhookDefinition): `webhook:${string}` {
  return `webhook:${computeDigest([url, format, org_id, events]).slice(0, 16)}`;
}

/** Replaces a `notify` message by one message for each receiver that wants it, in one transaction. */
export async function fanOut(
  store: Store,
  { id, payload, createdAt }: OutboxRecord,
  { receivers, pageUrl }: { receivers: WebhookDefinition[]; pageUrl: string },
): Promise<void> {
  if (payload.kind !== "notify") return;
  const wanting = receivers.filter(
    ({ org_id = LOCAL_ORG_ID, events }) => org_id === payload.orgId && (events?.includes(payload.event) ?? true),
  );
  const data = wanting.length > 0 && (await describe(store, payload));
  if (!data) return;
  const [offer] = data.approvals;
  const url = offer ? `${pageUrl}#/inbox/${offer.id}` : `${pageUrl}#/sessions/${data.execution.session_id}`;
  const notice: Notice = { type: `execution.${payload.event}`, timestamp: createdAt, data: { url, ...data } };

  await store.write(async (tx) => {
    // Another control plane took the message after this one's time had run out, and has done this.
    if (!(await removeMessage(tx, id))) return;
    for (const receiver of wanting) {
      const body = JSON.stringify(receiver.format === "slack" ? slackMessageOf(notice) : notice);
      await enqueue(tx, { kind: queueOf(receiver), body });
    }
  });
}

/** Undefined when there is nothing left to announce: nobody is called to an offer that has been answered. */
async function describe(reader: Reader, message: NotifyMessage): Promise<Omit<Notice["data"], "url"> | undefined> {
  const execution = await findExecutionRecord(reader, message.executionId);
  if (!execution) return undefined;
  const offers = (await listPendingApprovals(reader, execution.id)).filter(({ id }) => message.offerIds.includes(id));
  if (message.event === "waiting" && offers.length === 0) return undefined;
  return {
    execution: summaryOf(execution, await loadSession(reader, execution.sessionId)),
    approvals: offers.slice(0, LIMITS.webhooks.approvals).map(({ id, shown: { reason, tool, cwd, message } }) => ({
      id,
      reason,
      tool,
      cwd,
      message: shorten(message, LIMITS.webhooks.messageChars),
    })),
  };
}
