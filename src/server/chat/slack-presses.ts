// The two ways in which Slack reports a press: a signed request, or a frame on a socket that we opened.
import { createHmac } from "node:crypto";
import { WebSocket } from "undici";
import { z } from "zod";
import type { Control } from "../../control/control.js";
import { errorMessage, HoldfastError } from "../../domain/errors.js";
import { tryParseJson } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import type { Logger } from "../../domain/logger.js";
import { type Repeater, repeat } from "../../os/repeat.js";
import { decideByPress, explainRefusal, isSameSecret, readButton } from "./buttons.js";
import type { SlackService } from "./slack.js";

/** Slack allows about fifty new connections a minute. */
const RECONNECT_MS = 2000;

/** The button that opens the page has no value, and so is not one of these. */
const pressSchema = z.object({
  type: z.literal("block_actions"),
  user: z.object({ id: z.string().regex(/^\w{1,40}$/) }),
  channel: z.object({ id: z.string() }),
  actions: z.tuple([z.object({ value: z.string() })]),
});

const frameSchema = z.object({
  type: z.string(),
  envelope_id: z.string().optional(),
  payload: z.unknown().optional(),
});

/** Returns the channels of the app that signed the request. */
export function verifySignature(services: SlackService[], headers: Headers, body: string, now: string): SlackService[] {
  const timestamp = headers.get("x-slack-request-timestamp") ?? "";
  const sign = (secret: string) => `v0=${createHmac("sha256", secret).update(`v0:${timestamp}:${body}`).digest("hex")}`;
  const signers = services.filter(
    ({ signingSecret }) => signingSecret && isSameSecret(headers.get("x-slack-signature") ?? "", sign(signingSecret)),
  );
  if (signers.length === 0)
    throw new HoldfastError("unauthorized", "This request does not have Slack's signature; check the signing secret.");
  if (Math.abs(Date.parse(now) - 1000 * Number(timestamp)) <= LIMITS.chat.signatureAgeMs) return signers;
  throw new HoldfastError("unauthorized", "This request was signed too long ago; press again, or check the clock.");
}

/** `payload` is known to come from the Slack app of these channels. */
export async function takeSlackPress(control: Control, services: SlackService[], payload: unknown, log: Logger) {
  const { data } = pressSchema.safeParse(payload);
  const inChannel = services.filter(({ definition }) => definition.channel === data?.channel.id);
  const [first] = inChannel;
  if (!data || !first) return;
  const user = data.user.id;
  try {
    const press = await readButton(control.store, inChannel, data.actions[0].value);
    const name = new Map(Object.entries(press.service.definition.people)).get(user);
    if (!name)
      throw new HoldfastError("forbidden", `Holdfast does not know you; ask an admin to add ${user} to config.yaml.`);
    await decideByPress(control, press, name, log);
  } catch (error) {
    if (!(error instanceof HoldfastError)) throw error;
    log.info({ receiver: first.name, user, code: error.code }, "chat.press_refused");
    await explainRefusal(control.store, first, error, user);
  }
}

/** Socket Mode. Slack hands each press to one of an app's connections, so every control plane can keep one. */
export function listenToSlack(app: SlackService, take: (payload: unknown) => Promise<void>, log: Logger): Repeater {
  const stopping = new AbortController();
  const taking = new Set<Promise<void>>();
  let lastFault = "";

  function report(error: unknown): void {
    // The same fault every few seconds would fill the log.
    if (errorMessage(error) !== lastFault && !stopping.signal.aborted)
      log.warn({ error: errorMessage(error) }, "chat.disconnected");
    lastFault = errorMessage(error);
  }

  /** Resolves when the connection has ended, or is about to. */
  async function listen(): Promise<void> {
    const signal = AbortSignal.any([stopping.signal, AbortSignal.timeout(LIMITS.webhooks.attemptMs)]);
    const socket = new WebSocket(await app.openSocket(signal));
    const close = (): void => socket.close();
    const unanswered = setTimeout(close, LIMITS.webhooks.attemptMs);
    stopping.signal.addEventListener("abort", close);
    await new Promise<void>((resolve, reject) => {
      socket.addEventListener("close", ({ code }) => {
        clearTimeout(unanswered);
        stopping.signal.removeEventListener("abort", close);
        reject(new Error(`Slack's socket closed with code ${code}`));
      });
      socket.addEventListener("message", ({ data }) => {
        const { type, envelope_id, payload } = frameSchema.safeParse(tryParseJson(String(data))).data ?? {};
        if (type === "hello") {
          clearTimeout(unanswered);
          lastFault = "";
          log.info({}, "chat.connected");
        } else if (type === "disconnect") {
          // Slack closes this one itself, and presses may arrive on it until then.
          loop.wake();
          resolve();
        } else if (envelope_id) {
          // Without the acknowledgement, Slack shows the person that their press failed.
          const taken: Promise<void> = take(payload)
            .then(() => socket.send(JSON.stringify({ envelope_id })))
            .catch((error: unknown) => log.error({ error: errorMessage(error) }, "chat.press_failed"))
            .finally(() => taking.delete(taken));
          taking.add(taken);
        }
      });
    });
  }

  const loop = repeat(listen, RECONNECT_MS, report);
  return {
    wake: loop.wake,
    async stop() {
      stopping.abort();
      // Not awaited: a peer that has vanished never answers the closing frame.
      void loop.stop();
      await Promise.all(taking);
    },
  };
}
