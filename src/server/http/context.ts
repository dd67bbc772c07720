import type { HttpBindings } from "@hono/node-server";
import type { Caller, Control } from "../../control/control.js";
import type { Scheduling } from "../../control/schedules.js";
import type { Logger } from "../../domain/logger.js";
import type { EventWatch } from "../background/event-watch.js";
import type { OpenStreams } from "../background/open-streams.js";

export interface Services {
  control: Control;
  scheduling: Scheduling;
  events: EventWatch;
  streams: OpenStreams;
  authenticate(token: string): Promise<Caller>;
  /** Rejects, with the reason, when work would not get done. */
  checkHealth(): Promise<void>;
  clearDeleted(): Promise<void>;
  /** Called after each request that may have written to the store. */
  onWrite(): void;
}

export interface ApiEnv {
  Bindings: HttpBindings;
  Variables: { services: Services; control: Control; caller: Caller; requestId: string; body: unknown; log: Logger };
}
