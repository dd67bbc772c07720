import { createHmac } from "node:crypto";
import type { Notice } from "../api/admin.js";
import { LIMITS } from "../domain/limits.js";
import { firstChars } from "../domain/text.js";
import { visible, visibleLine } from "../domain/visible.js";

/** The headers of the Standard Webhooks scheme. The id stays the same across retries; the time does not. */
export function signatureHeaders(message: { id: string; body: string; now: string }, secret: string | undefined) {
  const timestamp = String(Math.floor(Date.parse(message.now) / 1000));
  const headers: Record<string, string> = { "webhook-id": message.id, "webhook-timestamp": timestamp };
  if (secret === undefined) return headers;
  const key = Buffer.from(secret.slice("whsec_".length), "base64");
  const signature = createHmac("sha256", key).update(`${message.id}.${timestamp}.${message.body}`).digest("base64");
  return { ...headers, "webhook-signature": `v1,${signature}` };
}

/** Whatever a user or a model wrote goes into plain-text blocks only, where it can neither mention, link nor format. */
export function slackMessageOf({ type, data: { execution, approvals, url } }: Notice): object {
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
      ...details.map((text) => ({ type: "section", text: { type: "plain_text", emoji: false, text: fitted(text) } })),
    ],
  };
}

function fitted(text: string): string {
  const escaped = text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  if (escaped.length <= LIMITS.webhooks.slackMessageChars) return escaped;
  return `${firstChars(escaped, LIMITS.webhooks.slackMessageChars).replace(/&\w*$/, "")}\n[cut short; the page shows all of it]`;
}
