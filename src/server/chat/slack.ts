import { type KnownBlock, LogLevel, WebAPIPlatformError, WebAPIRateLimitedError, WebClient } from "@slack/web-api";
import type { SlackDefinition } from "../../api/chat.js";
import type { Environment } from "../../domain/environment.js";
import { computeDigest, LOCAL_ORG_ID } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import { RefusedError } from "../background/receivers.js";
import { escapeForSlack } from "../background/webhooks.js";
import type { Card } from "./card.js";
import { type ChatService, type Delivery, readSecret } from "./service.js";

export type SlackService = ReturnType<typeof createSlack>;

/** An actions block takes 25 elements, and one opens the page. */
const MOST_BUTTONS = 24;
const CLOCK_SKEW_SECONDS = 60;
const STYLES: Record<string, "primary" | "danger"> = { approve: "primary", reject: "danger" };

/** The SDK would print to the console. What it has to say is in its errors too. */
const ignore = (): void => {};
const SILENT = {
  ...{ debug: ignore, info: ignore, warn: ignore, error: ignore, setLevel: ignore, setName: ignore },
  getLevel: () => LogLevel.ERROR,
};

const isSlackError = (error: unknown, code: string): boolean =>
  error instanceof WebAPIPlatformError && error.data.error === code;

export function createSlack(definition: SlackDefinition, environment: Environment) {
  const { channel, url, app_token_env, signing_secret_env, org_id = LOCAL_ORG_ID } = definition;
  const botToken = readSecret(environment, definition.token_env);
  const appToken = app_token_env && readSecret(environment, app_token_env);

  /** The outbox does the waiting and retrying, since it outlives this process. */
  async function call<Result>(signal: AbortSignal, work: (slack: WebClient) => Promise<Result>, token = botToken) {
    const slack = new WebClient(token, {
      slackApiUrl: url,
      logger: SILENT,
      retryConfig: { retries: 0 },
      rejectRateLimitedCalls: true,
      fetch: (address, init) => fetch(address, { ...init, signal }),
    });
    return work(slack).catch((error: unknown) => {
      if (error instanceof WebAPIRateLimitedError) throw new RefusedError(429, 1000 * error.retryAfter);
      // Someone has deleted the message.
      throw isSlackError(error, "message_not_found") ? new RefusedError(410, 0) : error;
    });
  }

  /** Slack has no key that makes a post safe to repeat, so a retry looks for what the last attempt may have left. */
  async function findPosted(slack: WebClient, key: string, since: string): Promise<string | undefined> {
    const oldest = String(Math.floor(Date.parse(since) / 1000) - CLOCK_SKEW_SECONDS);
    const history = await slack.conversations.history({ channel, oldest, limit: 200 }).catch((error: unknown) => {
      // `doctor` reports this. Until then, a second message is better than none.
      if (!isSlackError(error, "missing_scope")) throw error;
    });
    return history?.messages?.find(({ bot_id, blocks }) => bot_id && blocks?.[0]?.block_id === key)?.ts;
  }

  async function openSocket(signal: AbortSignal): Promise<string> {
    return (await call(signal, (slack) => slack.apps.connections.open(), appToken)).url ?? "";
  }

  const service = {
    definition,
    name: `Slack channel ${channel}`,
    queue: `chat:${computeDigest([url ?? null, channel, org_id]).slice(0, 16)}`,
    room: {
      bytes: LIMITS.chat.slackBytes,
      resultBytes: LIMITS.chat.slackBytes,
      quoteLines: LIMITS.chat.slackLines,
      buttons: MOST_BUTTONS,
    },

    show: (card, { reference, mayExistSince, isNews, toValue, signal }) =>
      call(signal, async (slack) => {
        const ts = reference ?? (mayExistSince && (await findPosted(slack, card.key, mayExistSince)));
        const text = escapeForSlack(card.title);
        const message = { channel, text, blocks: toBlocks(card, toValue), parse: "none" as const };
        if (ts) return (await slack.chat.update({ ...message, ts })).ts ?? ts;
        if (!isNews) return null;
        const plain = { mrkdwn: false, unfurl_links: false, unfurl_media: false };
        return (await slack.chat.postMessage({ ...message, ...plain })).ts ?? null;
      }),

    async tell({ about: user, text }, signal) {
      await call(signal, (slack) => slack.chat.postEphemeral({ channel, user, text: escapeForSlack(text) }));
    },

    async check(signal) {
      const { response_metadata } = await call(signal, (slack) => slack.auth.test());
      if (!response_metadata?.scopes?.includes("chat:write")) throw new Error("The app lacks the scope chat:write");
      await call(signal, (slack) => slack.conversations.history({ channel, limit: 1 }));
      if (appToken) await openSocket(signal);
    },
  } satisfies ChatService;
  const signingSecret = signing_secret_env && readSecret(environment, signing_secret_env);
  return { ...service, appToken, signingSecret, openSocket };
}

/** Rich text is a tree, in which a text element is never searched for mentions, links or markup. */
function toBlocks(card: Card, toValue: Delivery["toValue"]): KnownBlock[] {
  const { key, title, quote, exhibits = [], lines, buttons, url } = card;
  const text = (words: string, bold = false) => [
    { type: "text" as const, text: words, ...(bold && { style: { bold } }) },
  ];
  const section = (words: string, bold = false) => ({
    type: "rich_text_section" as const,
    elements: text(words, bold),
  });
  const setApart = (words: string) =>
    words === "" ? [] : [{ type: "rich_text_preformatted" as const, elements: text(words) }];
  const label = (words: string) => ({ type: "plain_text" as const, text: words, emoji: false });
  return [
    {
      type: "rich_text",
      block_id: key,
      elements: [
        section(title, true),
        ...setApart(quote),
        ...exhibits.flatMap((exhibit) => [section(`${exhibit.title}:`), ...setApart(exhibit.text)]),
        section(lines.join("\n")),
      ],
    },
    {
      type: "actions",
      elements: [
        ...buttons.map((button) => ({
          type: "button" as const,
          action_id: button.choice,
          text: label(button.label),
          value: toValue(button.choice),
          style: STYLES[button.choice],
        })),
        { type: "button", action_id: "open", text: label("Open the page"), url },
      ],
    },
  ];
}
