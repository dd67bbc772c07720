import type { HttpBindings } from "@hono/node-server";
import type { Context } from "hono";
import type { Caller } from "../../control/control.js";
import type { Logger } from "../../domain/logger.js";
import type { EventWatch, OpenStreams } from "../background/streams.js";
import type { HealthChecks } from "../health.js";
import type { IdentityProvider } from "../identity-provider.js";
import type { Quota } from "./allowances.js";
import type { ReplyRoom } from "./reply-room.js";

/** What a route may use of the control plane, besides its operation. */
export interface Services {
  events: EventWatch;
  streams: OpenStreams;
  streamQuota: Quota;
  replies: ReplyRoom;
  health: HealthChecks;
  identityProvider?: IdentityProvider;
  clearDeleted(): Promise<void>;
}

export interface ApiEnv {
  Bindings: HttpBindings;
  Variables: { services: Services; caller: Caller; requestId: string; log: Logger; body: unknown };
}

/** What a caller's use is counted under. */
export const tokenKey = (c: Context<ApiEnv>): string => c.var.caller.tokenId ?? "owner";
