import pRetry from "p-retry";
import type { OperatorFile } from "../config/operator-file.js";
import type { Control } from "../control/control.js";
import type { Environment } from "../domain/environment.js";
import { LIMITS } from "../domain/limits.js";
import type { Logger } from "../domain/logger.js";
import { createApp } from "./app.js";
import { deliverNotices } from "./background/notices.js";
import { deliver } from "./background/outbox.js";
import { trackStreams, watchEvents } from "./background/streams.js";
import type { TemporalLink } from "./background/temporal.js";
import { startUpkeep } from "./background/upkeep.js";
import { createWebhookReceiver } from "./background/webhooks.js";
import { createHealthChecks } from "./health.js";
import { createQuota } from "./http/allowances.js";
import { type Answer, listen } from "./http/listen.js";
import { loadPage } from "./http/page.js";
import { createReplyRoom } from "./http/reply-room.js";
import { problemResponse } from "./http/responses.js";

interface ControlPlaneOptions {
  control: Control;
  temporal: TemporalLink;
  address: URL;
  ownerTokens: string[];
  operator: OperatorFile;
  /** Holds the secrets that `operator` names. */
  environment?: Environment;
  pageDir: string;
  log: Logger;
}

/** Resolves once it can take work. A start that fails has accepted nothing. */
export async function startControlPlane(options: ControlPlaneOptions) {
  const { temporal, address, ownerTokens, operator, environment = {}, log } = options;
  const control = { ...options.control, timers: temporal.timers };
  const { store } = control;
  const page = await loadPage(options.pageDir);
  const identityProvider =
    operator.sso &&
    (await import("./identity-provider.js")).createIdentityProvider(operator.sso, operator.public_url, environment);
  const usesChat = operator.ntfy?.length || operator.slack?.length;
  const startChat = usesChat ? (await import("./chat/index.js")).prepareChat(operator, environment) : undefined;

  // The port comes first: finding it taken should not cost the wait for Temporal.
  let answer: Answer = () =>
    problemResponse({ code: "temporal_unreachable", message: "The control plane is waiting for Temporal; try again." });
  const listener = await listen(address, (request, bindings) => answer(request, bindings));
  // Temporal may be starting beside us, so it gets a while to appear.
  const retry = { retries: Infinity, minTimeout: 100, factor: 1, maxRetryTime: LIMITS.operations.temporalWaitMs };
  await pRetry(temporal.check, retry).catch(async (error: unknown) => {
    await listener.close();
    throw error;
  });

  const pageUrl = new URL((operator.public_url ?? listener.url).replace(/\/?$/, "/"));
  const signals = deliver(store, temporal.signals, log);
  const chat = startChat?.(control, pageUrl.href, log);
  const webhooks = (operator.webhooks ?? []).map((definition) => createWebhookReceiver(definition, store));
  const receivers = [...webhooks, ...(chat?.receivers ?? [])];
  const notices = deliverNotices(store, { receivers, pageUrl: pageUrl.href }, log);
  const upkeep = startUpkeep(control, operator.retention_days, log);
  const streams = trackStreams(store, log);
  const services = {
    streams,
    identityProvider,
    streamQuota: createQuota(LIMITS.api.tokenStreams, LIMITS.api.allStreams),
    replies: createReplyRoom(),
    events: watchEvents(store, log),
    clearDeleted: upkeep.clearDeleted,
    health: createHealthChecks(control, temporal),
  };
  const allowedHosts = [address.host, pageUrl.host, ...(operator.allowed_hosts ?? [])];
  answer = createApp({
    control,
    services,
    ownerTokens,
    allowedHosts,
    page,
    hooks: chat?.hooks,
    log,
    onWrite: signals.wake,
  }).fetch;

  return {
    url: listener.url,
    async stop(): Promise<void> {
      await Promise.all([streams.stop(), listener.close()]);
      await Promise.all([signals, upkeep, ...notices, ...(chat?.loops ?? [])].map((loop) => loop.stop()));
    },
  };
}
