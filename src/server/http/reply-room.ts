// Bounds the memory of replies that their readers have not taken yet.
import type { ServerResponse } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { LIMITS } from "../../domain/limits.js";

export type ReplyRoom = ReturnType<typeof createReplyRoom>;

const RETRY_MS = 100;

/** Node counts a write that is still moving as activity, so only a reader that takes nothing is dropped. */
export function dropWhenUnread(response: ServerResponse, onDrop: () => void): void {
  response.setTimeout(LIMITS.api.unreadMs, () => {
    if (response.writableLength === 0) return;
    response.destroy();
    onDrop();
  });
}

export function createReplyRoom() {
  const holders = new Map<ServerResponse, { isHurried: boolean }>();
  let heldBytes = 0;

  /** Returns what frees the room before the response closes, or undefined if there is none now. */
  function take(response: ServerResponse, bytes: number): (() => void) | undefined {
    if (bytes <= LIMITS.api.smallBytes || response.destroyed) return () => {};
    const { unreadBytes, ordinaryReplyBytes } = LIMITS.api;
    // Any reply fits at some time, and slow readers of very large ones leave room for ordinary ones.
    const share = Math.min(bytes, unreadBytes / 2);
    if (heldBytes + share > (bytes > ordinaryReplyBytes ? unreadBytes : 2 * unreadBytes)) {
      for (const [holder, state] of holders) {
        if (!state.isHurried) holder.setTimeout(LIMITS.api.crowdedUnreadMs);
        state.isHurried = true;
      }
      return undefined;
    }
    const release = (): void => {
      if (!holders.delete(response)) return;
      heldBytes -= share;
      response.off("close", release).socket?.setTimeout(LIMITS.api.unreadMs);
    };
    holders.set(response, { isHurried: false });
    heldBytes += share;
    response.once("close", release);
    return release;
  }

  return {
    take,
    /** Resolves to undefined if the signal fires first. */
    async wait(response: ServerResponse, bytes: number, signal: AbortSignal): Promise<(() => void) | undefined> {
      for (; !signal.aborted; await sleep(RETRY_MS)) {
        const release = take(response, bytes);
        if (release) return release;
      }
    },
  };
}
