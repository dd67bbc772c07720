import type { Caller } from "../../control/control.js";
import { errorMessage } from "../../domain/errors.js";
import type { Logger } from "../../domain/logger.js";
import { type Repeater, repeat } from "../../os/repeat.js";
import type { Store } from "../../store/store.js";
import { findRevokedTokens } from "../../store/tokens.js";

export interface OpenStream {
  /** Fires when the reader has gone, the caller's token is revoked or the control plane stops. */
  signal: AbortSignal;
  close(): void;
}

export interface OpenStreams extends Repeater {
  open(caller: Caller, readerGone: AbortSignal): OpenStream;
}

// Finds tokens that another control plane revoked. One revoked here is noticed at once.
const POLL_MS = 500;

/** A request is authenticated once, but a stream can last for days. */
export function trackStreams(store: Store, log: Logger): OpenStreams {
  const tokenIds = new Map<AbortController, string | undefined>();
  let stopped = false;

  async function endRevoked(): Promise<void> {
    const ids = [...new Set(tokenIds.values())].filter((id) => id !== undefined);
    if (ids.length === 0) return;
    const revoked = await findRevokedTokens(store, ids);
    for (const [stream, id] of tokenIds) if (id && revoked.has(id)) stream.abort();
  }

  const loop = repeat(endRevoked, POLL_MS, (error) => log.warn({ error: errorMessage(error) }, "tokens.poll_failed"));
  return {
    open({ tokenId }, readerGone) {
      const stream = new AbortController();
      if (stopped || readerGone.aborted) stream.abort();
      readerGone.addEventListener("abort", () => stream.abort());
      tokenIds.set(stream, tokenId);
      return { signal: stream.signal, close: () => void tokenIds.delete(stream) };
    },
    wake: loop.wake,
    stop() {
      stopped = true;
      for (const stream of tokenIds.keys()) stream.abort();
      return loop.stop();
    },
  };
}
