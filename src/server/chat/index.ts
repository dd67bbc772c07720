// Approvals in Slack and ntfy: the receivers that send them, and the routes and sockets by which presses come back.
import { Hono } from "hono";
import { cors } from "hono/cors";
import type { ChatSettings } from "../../api/chat.js";
import type { Control } from "../../control/control.js";
import type { Environment } from "../../domain/environment.js";
import { errorMessage, HoldfastError } from "../../domain/errors.js";
import { tryParseJson } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import type { Logger } from "../../domain/logger.js";
import { type Repeater, repeat } from "../../os/repeat.js";
import { queueOutdatedMessages } from "../../store/chat-messages.js";
import type { ApiEnv } from "../http/context.js";
import { jsonBody } from "../http/json-body.js";
import { refuseAgentProcesses } from "../http/local-peer.js";
import { decideByPress, explainRefusal, readButton } from "./buttons.js";
import { createChatReceiver } from "./delivery.js";
import { createNtfy, NTFY_HOOK } from "./ntfy.js";
import { createSlack } from "./slack.js";
import { listenToSlack, takeSlackPress, verifySignature } from "./slack-presses.js";

const FOLLOW_MS = 500;

type ChatServices = ReturnType<typeof createChatServices>;

/** Throws if a variable that the settings name is missing. */
export function createChatServices({ ntfy = [], slack = [] }: ChatSettings, environment: Environment) {
  return {
    topics: ntfy.map((definition) => createNtfy(definition, environment)),
    channels: slack.map((definition) => createSlack(definition, environment)),
  };
}

/** Reads the secrets at once, so that a missing one stops the control plane before it has begun anything. */
export function prepareChat(settings: ChatSettings, environment: Environment) {
  const services = createChatServices(settings, environment);
  const all = [...services.topics, ...services.channels];
  const queues = all.map(({ queue }) => queue);
  return (control: Control, pageUrl: string, log: Logger) => {
    const following = repeat(
      () => queueOutdatedMessages(control.store, queues),
      FOLLOW_MS,
      (error) => log.error({ error: errorMessage(error) }, "outbox.failed"),
    );
    return {
      receivers: all.map((service) => createChatReceiver(control.store, service, pageUrl, log)),
      hooks: createHooks(control, services),
      loops: [following, ...openSockets(control, services, log)],
    };
  };
}

/** One for each Slack app, however many channels it serves. */
function openSockets(control: Control, { channels }: ChatServices, log: Logger): Repeater[] {
  const apps = new Map(channels.flatMap((channel) => (channel.appToken ? [[channel.appToken, channel]] : [])));
  return [...apps].map(([token, app]) => {
    const served = channels.filter(({ appToken }) => appToken === token);
    const take = (payload: unknown) => takeSlackPress(control, served, payload, log);
    return listenToSlack(app, take, log.child({ receiver: app.name }));
  });
}

function createHooks(control: Control, { topics, channels }: ChatServices): Hono<ApiEnv> {
  const { store } = control;
  const readBody = jsonBody(LIMITS.api.smallBytes);
  // It searches the machine's processes, so it comes after the checks that turn a stranger away.
  const unlessAgent = refuseAgentProcesses(control.home);
  const hooks = new Hono<ApiEnv>();

  // ntfy's web app presses from its own origin. The button is the only credential, so there is none to borrow.
  hooks.use(`/${NTFY_HOOK}`, cors());
  hooks.post(`/${NTFY_HOOK}`, readBody, async (c) => {
    const press = await readButton(store, topics, typeof c.var.body === "string" ? c.var.body : "");
    const { service, approval } = press;
    await unlessAgent(c, () => decideByPress(control, press, service.reader, c.var.log)).catch(async (error) => {
      if (error instanceof HoldfastError) await explainRefusal(store, service, error, approval.id);
      throw error;
    });
    return c.text("Your decision is recorded.\n");
  });

  hooks.post("/hooks/slack", readBody, async (c) => {
    const body = typeof c.var.body === "string" ? c.var.body : "";
    const signers = verifySignature(channels, c.req.raw.headers, body, store.now());
    const payload = tryParseJson(new URLSearchParams(body).get("payload") ?? "");
    await unlessAgent(c, () => takeSlackPress(control, signers, payload, c.var.log));
    return c.body(null, 200);
  });
  return hooks;
}
