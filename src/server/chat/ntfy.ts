import type { NtfyDefinition } from "../../api/chat.js";
import type { Environment } from "../../domain/environment.js";
import { HoldfastError } from "../../domain/errors.js";
import { computeDigest, LOCAL_ORG_ID } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import { RefusedError, request } from "../background/receivers.js";
import type { Card } from "./card.js";
import { type ChatService, readSecret } from "./service.js";

export const NTFY_HOOK = "hooks/ntfy";

const PRIORITY = { silent: 2, normal: 3, high: 4 };
const MOST_BUTTONS = 3;
const SECRET_TOPIC = /^[\w-]{16,64}$/;

export function createNtfy(definition: NtfyDefinition, environment: Environment) {
  const { person, topic_env, token_env, org_id = LOCAL_ORG_ID } = definition;
  const server = new URL(definition.url.replace(/\/?$/, "/"));
  const topic = definition.topic ?? readSecret(environment, topic_env ?? "");
  if (topic_env && !SECRET_TOPIC.test(topic)) {
    const message = `The topic in ${topic_env} is a password; use 16 to 64 random letters, digits, - and _.`;
    throw new HoldfastError("invalid_config", message);
  }
  const headers = token_env ? { authorization: `Bearer ${readSecret(environment, token_env)}` } : undefined;

  /** As JSON, so that no text passes through a header. A message replaces the last one of its `sequence_id`. */
  const publish = (message: { sequence_id: string } & Record<string, unknown>, signal: AbortSignal) =>
    request(server, { method: "POST", headers, body: JSON.stringify({ topic, ...message }), signal });

  return {
    definition,
    name: `ntfy for ${person} at ${server.host}`,
    queue: `chat:${computeDigest([server.href, topic, org_id, person.toLowerCase()]).slice(0, 16)}`,
    room: {
      bytes: LIMITS.chat.ntfyBytes,
      resultBytes: LIMITS.chat.ntfyResultBytes,
      quoteLines: LIMITS.chat.ntfyLines,
      buttons: MOST_BUTTONS,
    },
    reader: person,

    async show(card, { reference, mayExistSince, isNews, toValue, signal }) {
      if (!isNews && !reference && !mayExistSince) return null;
      const hookUrl = new URL(NTFY_HOOK, card.url).href;
      const actions = card.buttons.map(({ label, choice }) => {
        return { action: "http", label, url: hookUrl, body: toValue(choice), clear: true };
      });
      const priority = PRIORITY[reference || !isNews ? "silent" : card.isWaiting ? "high" : "normal"];
      const { key, title, url } = card;
      await publish({ sequence_id: key, title, message: formatBody(card), click: url, priority, actions }, signal);
      return key;
    },

    tell: ({ about, text }, signal) =>
      publish({ sequence_id: `${about}-press`, title: "Holdfast", message: text }, signal),

    async check(signal) {
      await request(new URL("v1/health", server), { signal });
      if (headers) await request(new URL("v1/account", server), { headers, signal });
      if (!definition.topic) return;
      const isOpen = await request(new URL(`${topic}/auth`, server), { signal }).then(
        () => true,
        (error: unknown) => (error instanceof RefusedError ? false : Promise.reject(error)),
      );
      if (isOpen) throw new Error(`Anyone can read the topic ${topic}, and so decide as ${person}; close it`);
    },
  } satisfies ChatService;
}

/** Only Holdfast's own lines begin in the first column. The call comes first, since a phone cuts from the end. */
function formatBody({ quote, exhibits = [], lines }: Card): string {
  const setApart = (text: string) => (text === "" ? [] : text.split("\n").map((line) => `│ ${line}`));
  const shown = exhibits.flatMap(({ title, text }) => [`${title}:`, ...setApart(text)]);
  return [...setApart(quote), ...shown, ...lines].join("\n");
}
