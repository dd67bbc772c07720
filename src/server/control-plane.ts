import type { OperatorFile } from "../config/operator-file.js";
import type { Control } from "../control/control.js";
import { sweep } from "../control/sweep.js";
import { authenticate } from "../control/tokens.js";
import { errorMessage } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import type { Logger } from "../domain/logger.js";
import { repeat } from "../os/repeat.js";
import { createStoreProbe } from "../store/open.js";
import { createApp } from "./app.js";
import { watchEvents } from "./background/event-watch.js";
import { trackStreams } from "./background/open-streams.js";
import { deliver } from "./background/outbox.js";
import { awaitTemporal, type TemporalLink } from "./background/temporal.js";
import { startUpkeep } from "./background/upkeep.js";
import { deliverWebhooks } from "./background/webhooks.js";
import { type Answer, listen } from "./http/listen.js";
import { loadPage } from "./http/page.js";
import { problemResponse } from "./http/problem.js";

interface ControlPlaneParts {
  control: Control;
  temporal: TemporalLink;
  address: URL;
  ownerTokens: string[];
  operator: OperatorFile;
  pageDir: string;
  log: Logger;
}

interface ControlPlane {
  url: string;
  stop(): Promise<void>;
}

const SWEEP_MS = 1000;

/** Resolves once it can take work. A start that fails has accepted nothing. */
export async function startControlPlane(parts: ControlPlaneParts): Promise<ControlPlane> {
  const { control, temporal, address, ownerTokens, operator, log } = parts;
  const { store } = control;
  const page = await loadPage(parts.pageDir);

  // The port comes first: finding it taken should not cost the wait for Temporal.
  let answer: Answer = () =>
    problemResponse({ code: "temporal_unreachable", message: "The control plane is waiting for Temporal; try again." });
  const listener = await listen(address, (request, bindings) => answer(request, bindings));
  await awaitTemporal(temporal, LIMITS.operations.temporalWaitMs).catch(async (error: unknown) => {
    await listener.close();
    throw error;
  });

  const pageUrl = new URL(operator.public_url ?? listener.url);
  const signals = deliver(store, temporal.signals, log);
  const webhooks = deliverWebhooks(store, { receivers: operator.webhooks ?? [], pageUrl: pageUrl.href }, log);
  const sweeping = repeat(
    () => sweep(control),
    SWEEP_MS,
    (error) => log.error({ error: errorMessage(error) }, "sweep.failed"),
  );
  const streams = trackStreams(store, log);
  const scheduling = { ...control, timers: temporal.timers };
  const upkeep = startUpkeep(scheduling, operator.retention_days, log);
  const checkStore = createStoreProbe(store);

  answer = createApp(
    {
      control,
      scheduling,
      streams,
      clearDeleted: upkeep.clearDeleted,
      events: watchEvents(store, log),
      authenticate: (token) => authenticate(control, token, ownerTokens),
      onWrite: signals.wake,
      async checkHealth() {
        await checkStore();
        await temporal.check();
      },
    },
    { allowedHosts: [address.host, pageUrl.host, ...(operator.allowed_hosts ?? [])], page, log },
  ).fetch;

  return {
    url: listener.url,
    async stop() {
      await Promise.all([streams.stop(), listener.close()]);
      await Promise.all([signals, sweeping, upkeep, ...webhooks].map((loop) => loop.stop()));
    },
  };
}
