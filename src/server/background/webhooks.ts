import { createHmac } from "node:crypto";
import { toExecutionSummary } from "../../api/views.js";
import type { Notice, WebhookDefinition } from "../../api/webhooks.js";
import { errorMessage, systemErrorCode } from "../../domain/errors.js";
import { computeDigest, LOCAL_ORG_ID } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import type { Logger } from "../../domain/logger.js";
import { firstChars, shorten } from "../../domain/text.js";
import { addMs, msBetween } from "../../domain/time.js";
import { visible, visibleLine } from "../../domain/visible.js";
import { type Repeater, repeat } from "../../os/repeat.js";
import { listPendingApprovals } from "../../store/approvals.js";
import { findExecutionRecord } from "../../store/executions.js";
import { dropWebhooksBefore, enqueue, removeMessage } from "../../store/outbox.js";
import type { NotifyMessage, OutboxRecord } from "../../store/records.js";
import { loadSession } from "../../store/sessions.js";
import type { Reader, Store } from "../../store/store.js";
import { deliver, type Sender } from "./outbox.js";

const HOUR_MS = 3_600_000;
const GONE = 410;

class RefusedError extends Error {
  constructor(
    readonly status: number,
    readonly retryAfterMs: number,
  ) {
    super(`The receiver answered HTTP ${status}`);
  }
}

type Audience = { receivers: WebhookDefinition[]; pageUrl: string };

export function deliverWebhooks(store: Store, audience: Audience, log: Logger): Repeater[] {
  const senders = audience.receivers.map((receiver) =>
    // The rest of an address is often its secret.
    deliver(store, createSender(receiver, store), log.child({ receiver: new URL(receiver.url).host })),
  );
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
    () => dropWebhooksBefore(store, addMs(store.now(), -2 * LIMITS.webhooks.retryForMs)),
    HOUR_MS,
    (error) => log.error({ error: errorMessage(error) }, "outbox.failed"),
  );
  return [...senders, deliver(store, notices, log), cleaning];
}

function createSender(receiver: WebhookDefinition, store: Store): Sender {
  return {
    kind: webhookQueue(receiver),
    maxInFlight: LIMITS.webhooks.concurrentDeliveries,
    timeoutMs: LIMITS.webhooks.attemptMs,

    async send({ id, payload }, signal) {
      if (!("body" in payload)) return;
      const { body } = payload;
      const headers = {
        "content-type": "application/json",
        ...signatureHeaders({ id, body, now: store.now() }, receiver.secret),
      };
      // A redirect would carry the message to a host that the operator did not name.
      const response = await fetch(receiver.url, { method: "POST", headers, body, signal, redirect: "manual" }).catch(
        (error: unknown) => {
          throw new Error((error instanceof Error && systemErrorCode(error.cause)) || errorMessage(error));
        },
      );
      await response.body?.cancel();
      if (!response.ok)
        throw new RefusedError(response.status, 1000 * (Number(response.headers.get("retry-after")) || 0));
    },

    retryMs({ attempts, createdAt }, error) {
      const refusal = error instanceof RefusedError ? error : undefined;
      if (refusal?.status === GONE || msBetween(createdAt, store.now()) > LIMITS.webhooks.retryForMs) return undefined;
      return Math.min(HOUR_MS, Math.max(1000 * 2 ** (attempts - 1), refusal?.retryAfterMs ?? 0));
    },
  };
}

/** A receiver's queue in the outbox. Its address may be a secret, so only a digest is stored. */
const webhookQueue = ({ url, format = "json", org_id = LOCAL_ORG_ID, events }: WebhookDefinition) =>
  `webhook:${computeDigest([url, format, org_id, events]).slice(0, 16)}` as const;

/** Replaces a `notify` message by one message for each receiver that wants it, in one transaction. */
async function fanOut(store: Store, { id, payload, createdAt }: OutboxRecord, { receivers, pageUrl }: Audience) {
  if (payload.kind !== "notify") return;
  const wanting = receivers.filter(
    ({ org_id = LOCAL_ORG_ID, events }) => org_id === payload.orgId && (events?.includes(payload.event) ?? true),
  );
  const data = wanting.length > 0 && (await loadNoticeData(store, payload));
  if (!data) return;
  const [approval] = data.approvals;
  const url = approval ? `${pageUrl}#/inbox/${approval.id}` : `${pageUrl}#/sessions/${data.execution.session_id}`;
  const notice: Notice = { type: `execution.${payload.event}`, timestamp: createdAt, data: { url, ...data } };

  await store.write(async (tx) => {
    // Another control plane took the message after this one's time had run out, and has done this.
    if (!(await removeMessage(tx, id))) return;
    for (const receiver of wanting) {
      const body = JSON.stringify(receiver.format === "slack" ? toSlackMessage(notice) : notice);
      await enqueue(tx, { kind: webhookQueue(receiver), body });
    }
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
    approvals: pending.slice(0, LIMITS.webhooks.approvals).map(({ id, shown: { reason, tool, cwd, message } }) => ({
      id,
      reason,
      tool,
      cwd,
      message: shorten(message, LIMITS.webhooks.messageChars),
    })),
  };
}

/** The headers of the Standard Webhooks scheme. The id stays the same across retries; the time does not. */
function signatureHeaders(message: { id: string; body: string; now: string }, secret: string | undefined) {
  const timestamp = String(Math.floor(Date.parse(message.now) / 1000));
  const headers: Record<string, string> = { "webhook-id": message.id, "webhook-timestamp": timestamp };
  if (secret === undefined) return headers;
  const key = Buffer.from(secret.slice("whsec_".length), "base64");
  const signature = createHmac("sha256", key).update(`${message.id}.${timestamp}.${message.body}`).digest("base64");
  return { ...headers, "webhook-signature": `v1,${signature}` };
}

/** Whatever a user or a model wrote goes into plain-text blocks only, where it can neither mention, link nor format. */
function toSlackMessage({ type, data: { execution, approvals, url } }: Notice): object {
  const state = type === "execution.waiting" ? "is waiting for approval" : `ended: ${execution.phase}`;
  const headline = `Holdfast ${execution.id} ${state}`;
  const details = [
    `Task: ${visibleLine(execution.title)}`,
    ...approvals.map(({ message, cwd }) => `${visible(message)}\nin ${visibleLine(cwd)}`),
    ...(execution.error ? [visibleLine(execution.error.message)] : []),
  ];
  return {
    text: `${headline} ${url}`,
    unfurl_links: false,
    blocks: [
      { type: "section", text: { type: "mrkdwn", text: `*${headline}* <${url}|Open>` } },
      ...details.map((text) => ({
        type: "section",
        text: { type: "plain_text", emoji: false, text: escapeForSlack(text) },
      })),
    ],
  };
}

function escapeForSlack(text: string): string {
  const escaped = text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  if (escaped.length <= LIMITS.webhooks.slackMessageChars) return escaped;
  return `${firstChars(escaped, LIMITS.webhooks.slackMessageChars).replace(/&\w*$/, "")}\n[cut short; the page shows all of it]`;
}
