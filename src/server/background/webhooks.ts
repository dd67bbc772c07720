import { createHmac } from "node:crypto";
import type { Notice, WebhookDefinition } from "../../api/webhooks.js";
import { computeDigest, LOCAL_ORG_ID } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import { firstChars } from "../../domain/text.js";
import { visible, visibleLine, visibleProse } from "../../domain/visible.js";
import { enqueue } from "../../store/outbox.js";
import type { Store } from "../../store/store.js";
import { backOff, type Receiver, request } from "./receivers.js";

const HOUR_MS = 3_600_000;

export function createWebhookReceiver(definition: WebhookDefinition, store: Store): Receiver {
  const { url, secret, format = "json", org_id = LOCAL_ORG_ID, events } = definition;
  // The address may be a secret, so only a digest is stored.
  const kind = `webhook:${computeDigest([url, format, org_id, events]).slice(0, 16)}` as const;
  return {
    definition,
    name: new URL(url).host,
    enqueue: (tx, notice) =>
      enqueue(tx, { kind, body: JSON.stringify(format === "slack" ? toSlackMessage(notice) : notice) }),
    sender: {
      kind,
      maxInFlight: LIMITS.webhooks.concurrentDeliveries,
      timeoutMs: LIMITS.webhooks.attemptMs,
      retryMs: backOff(store, HOUR_MS),
      async send({ id, payload }, signal) {
        if (!("body" in payload)) return;
        const { body } = payload;
        const signature = signatureHeaders({ id, body, now: store.now() }, secret);
        await request(url, {
          method: "POST",
          headers: { "content-type": "application/json", ...signature },
          body,
          signal,
        });
      },
    },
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
function toSlackMessage({ type, data: { execution, approvals, result, url } }: Notice): object {
  const awaited = approvals.every(({ reason }) => reason === "question") ? "an answer" : "approval";
  const state = type === "execution.waiting" ? `is waiting for ${awaited}` : `ended: ${execution.phase}`;
  const headline = `Holdfast ${execution.id} ${state}`;
  const details = [
    `Task: ${visibleLine(execution.title)}`,
    ...approvals.map(({ message, cwd }) => `${visible(message)}\nin ${visibleLine(cwd)}`),
    ...(execution.error ? [visibleLine(execution.error.message)] : []),
    ...(result ? [visibleProse(result)] : []),
  ];
  return {
    text: `${headline} ${url}`,
    unfurl_links: false,
    blocks: [
      { type: "section", text: { type: "mrkdwn", text: `*${headline}* <${url}|Open>` } },
      ...details.map((text) => ({
        type: "section",
        text: { type: "plain_text", emoji: false, text: toSlackSection(text) },
      })),
    ],
  };
}

export const escapeForSlack = (text: string): string =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function toSlackSection(text: string): string {
  const escaped = escapeForSlack(text);
  if (escaped.length <= LIMITS.webhooks.slackMessageChars) return escaped;
  return `${firstChars(escaped, LIMITS.webhooks.slackMessageChars).replace(/&\w*$/, "")}\n[cut short; the page shows all of it]`;
}
