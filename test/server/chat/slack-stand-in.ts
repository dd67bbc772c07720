// The parts of Slack that Holdfast uses, with the checks that Slack's documentation describes.
import { createHmac, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { WebSocketServer } from "ws";
import { z } from "zod";
import { afterThisTest, waitFor } from "../../support/index.js";

export const SLACK_SECRETS = { BOT_TOKEN: "xoxb-1-bot-token", APP_TOKEN: "xapp-1-app-token", SIGNING: "8f742231b10e" };
export const CHANNEL = "C0APPROVALS";

const id = z.string().max(255).optional();
const textElement = z.strictObject({
  type: z.literal("text"),
  text: z.string().min(1),
  style: z.strictObject({ bold: z.boolean() }).optional(),
});
const button = z.strictObject({
  type: z.literal("button"),
  action_id: id,
  text: z.strictObject({ type: z.literal("plain_text"), text: z.string().min(1).max(75), emoji: z.boolean() }),
  value: z.string().min(1).max(2000).optional(),
  url: z.url().max(3000).optional(),
  style: z.enum(["primary", "danger"]).optional(),
});
const richText = z.strictObject({
  type: z.literal("rich_text"),
  block_id: id,
  elements: z.array(
    z.strictObject({ type: z.enum(["rich_text_section", "rich_text_preformatted"]), elements: z.array(textElement) }),
  ),
});
const actions = z.strictObject({
  type: z.literal("actions"),
  block_id: id,
  elements: z
    .array(button)
    .min(1)
    .max(25)
    .refine((all) => new Set(all.map(({ action_id }) => action_id)).size === all.length),
});
const blocksSchema = z.array(z.union([richText, actions])).max(50);

type Fields = Record<string, string>;
export type SlackMessage = { ts: string; bot_id: string; fields: Fields; blocks: z.infer<typeof blocksSchema> };

export const readTexts = ({ blocks }: SlackMessage): string[] =>
  blocks.flatMap((block) => (block.type === "rich_text" ? block.elements.map((it) => it.elements[0].text) : []));
const listButtons = ({ blocks }: SlackMessage) => blocks.flatMap((it) => (it.type === "actions" ? it.elements : []));
export const listLabels = (message: SlackMessage): string[] => listButtons(message).map((it) => it.text.text);

/** What Slack reports when `user` presses a button. */
export function toPayload(message: SlackMessage, label: string, user: string, change = (value?: string) => value) {
  const pressed = listButtons(message).find((it) => it.text.text === label);
  if (!pressed) throw new Error(`The message has no button ${label}.`);
  return {
    ...{ type: "block_actions", user: { id: user }, team: { id: "T1" }, channel: { id: CHANNEL } },
    message: { ts: message.ts, blocks: message.blocks },
    actions: [{ type: "button", action_id: pressed.action_id, value: change(pressed.value) }],
  };
}

export function signRequest(payload: object, { secret = SLACK_SECRETS.SIGNING, ageSeconds = 0 } = {}) {
  const body = String(new URLSearchParams({ payload: JSON.stringify(payload) }));
  const timestamp = String(Math.floor(Date.now() / 1000) - ageSeconds);
  const signature = `v0=${createHmac("sha256", secret).update(`v0:${timestamp}:${body}`).digest("hex")}`;
  const type = "application/x-www-form-urlencoded";
  const headers = { "content-type": type, "x-slack-request-timestamp": timestamp, "x-slack-signature": signature };
  return { method: "POST", headers, body };
}

export async function startSlack() {
  const messages: SlackMessage[] = [];
  const ephemeral: Fields[] = [];
  const requests: string[] = [];
  const acknowledged = new Set<string>();
  const state = {
    scopes: ["chat:write", "channels:history"],
    isDown: false,
    /** What goes wrong with the next posts. */
    faults: [] as ("rate limit" | "lost reply")[],
  };

  function answer(method: string, fields: Fields): { error: string } | object {
    if (method === "auth.test") return {};
    if (method === "apps.connections.open") return { url: `ws://${address}/link` };
    if (fields.channel !== CHANNEL) return { error: "channel_not_found" };
    if (method === "conversations.history") {
      if (!state.scopes.includes("channels:history")) return { error: "missing_scope" };
      return { messages: messages.filter(({ ts }) => Number(ts) > Number(fields.oldest ?? 0)).reverse() };
    }
    if (!fields.text) return { error: "no_text" };
    if (fields.text.length > 4000) return { error: "msg_too_long" };
    if (method === "chat.postEphemeral") return { message_ts: String(ephemeral.push(fields)) };
    const blocks = blocksSchema.safeParse(JSON.parse(fields.blocks)).data;
    if (!blocks) return { error: "invalid_blocks" };
    if (method === "chat.postMessage") {
      const ts = `${Math.floor(Date.now() / 1000)}.${String(requests.length).padStart(6, "0")}`;
      messages.push({ ts, bot_id: "B1", fields, blocks });
      return { ts };
    }
    if (method !== "chat.update") return { error: "unknown_method" };
    const index = messages.findIndex(({ ts }) => ts === fields.ts);
    if (index < 0) return { error: "message_not_found" };
    messages[index] = { ...messages[index], fields, blocks };
    return { ts: fields.ts };
  }

  const server = createServer(async (request, response) => {
    const method = request.url?.replace("/api/", "") ?? "";
    const fields = Object.fromEntries(new URLSearchParams(await text(request)));
    requests.push(method);
    if (state.isDown) return response.writeHead(503).end();
    const fault = method === "chat.postMessage" ? state.faults.shift() : undefined;
    if (fault === "rate limit") return response.writeHead(429, { "retry-after": "30" }).end();
    const token = method.startsWith("apps.") ? SLACK_SECRETS.APP_TOKEN : SLACK_SECRETS.BOT_TOKEN;
    const reply =
      request.headers.authorization === `Bearer ${token}` ? answer(method, fields) : { error: "invalid_auth" };
    if (fault === "lost reply") return response.destroy();
    response.writeHead(200, { "content-type": "application/json", "x-oauth-scopes": state.scopes.join(",") });
    response.end(JSON.stringify({ ok: !("error" in reply), ...reply }));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const address = `127.0.0.1:${(server.address() as AddressInfo).port}`;

  const sockets = new WebSocketServer({ server }).on("connection", (socket) => {
    socket.on("message", (frame) => acknowledged.add(JSON.parse(String(frame)).envelope_id));
    socket.send(JSON.stringify({ type: "hello" }));
  });
  afterThisTest(() => {
    for (const socket of sockets.clients) socket.terminate();
    server.close().closeAllConnections();
  });
  const newestSocket = () => waitFor("a connection", () => [...sockets.clients].at(-1));

  return {
    ...{ url: `http://${address}/api/`, messages, requests, state, sockets, newestSocket },
    /** The message about an approval or execution as it now stands, once it matches. */
    shown: (key: string, pattern = /./): Promise<SlackMessage> =>
      waitFor(`${key} to show ${pattern}`, () =>
        messages.find((it) => it.blocks[0].block_id === key && pattern.test(readTexts(it).join("\n"))),
      ),
    told: (user: string, pattern: RegExp) =>
      waitFor(`${user} to be told ${pattern}`, () => ephemeral.find((it) => it.user === user && pattern.test(it.text))),
    async sendOnSocket(payload: object): Promise<void> {
      const envelope_id = randomUUID();
      (await newestSocket()).send(JSON.stringify({ type: "interactive", envelope_id, payload }));
      await waitFor("the acknowledgement", () => acknowledged.has(envelope_id));
    },
  };
}
