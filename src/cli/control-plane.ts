import { setTimeout as sleep } from "node:timers/promises";
import { type Client, createClient } from "../client/index.js";
import { ERROR_STATUS, HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { connect } from "../local/index.js";
import { note } from "./terminal/print.js";

const LONGEST_WAIT_MS = 2000;

/** Starts the local stack first, where that is the one in use and it is not running. */
export async function openClient(): Promise<Client> {
  return createClient(await connect(process.env, process.stderr.isTTY ? { onProgress: note } : {}));
}

const isPassing = (error: unknown): boolean => error instanceof HoldfastError && ERROR_STATUS[error.code] === 503;

/** Repeats a request that is safe to repeat while the control plane is away, as it is during a restart. */
export async function persistently<Reply>(
  request: () => Promise<Reply>,
  { signal, forMs = LIMITS.cli.retryForMs }: { signal?: AbortSignal; forMs?: number } = {},
): Promise<Reply> {
  const deadline = Date.now() + forMs;
  for (let waitMs = 100; ; waitMs = Math.min(LONGEST_WAIT_MS, waitMs * 2)) {
    try {
      return await request();
    } catch (error) {
      if (!isPassing(error) || Date.now() >= deadline) throw error;
      await sleep(waitMs, undefined, { signal });
    }
  }
}
