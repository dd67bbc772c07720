import { setTimeout as sleep } from "node:timers/promises";
import type { Page } from "../api/common.js";
import { type Client, createClient, everyItem, type PageQuery } from "../client/index.js";
import { ERROR_STATUS, HoldfastError, toFailure } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { visibleLine } from "../domain/visible.js";
import { note, print } from "./terminal/print.js";

const LONGEST_WAIT_MS = 2000;

/** Starts the local stack first, where that is the one in use and it is not running. */
export async function openClient(onProgress = process.stderr.isTTY ? note : undefined): Promise<Client> {
  const { connect } = await import("../local/connect.js");
  return createClient(await connect(process.env, { onProgress }));
}

/** Says what keeps work from moving, such as a full disk. */
export async function noteFaults(client: Client): Promise<void> {
  const { warnings = [] } = await client.health().catch((error: unknown) => ({ warnings: [toFailure(error)] }));
  // The command's own request reports a control plane that is away.
  for (const { code, message } of warnings) if (code !== "unreachable") note(`Warning: ${visibleLine(message)}`);
}

/** The action of a command that removes one thing, and says so in a sentence that begins with `done`. */
export const removal = (done: string, remove: (client: Client, id: string) => Promise<void>) => async (id: string) => {
  await remove(await openClient(), id);
  print(`${done} ${visibleLine(id)}.`);
};

/** Which control plane the environment means. Starts nothing. */
export async function findControlPlaneKind(): Promise<"managed" | "local" | "remote"> {
  const { findOtherServer } = await import("../local/connect.js");
  return (await findOtherServer(process.env))?.kind ?? "managed";
}

const isUnavailable = (error: unknown): boolean => error instanceof HoldfastError && ERROR_STATUS[error.code] === 503;

/** Repeats a request that is safe to repeat while the control plane is away, as it is during a restart. */
export async function retryWhileUnavailable<Reply>(
  request: () => Promise<Reply>,
  { signal, forMs = LIMITS.cli.retryForMs }: { signal?: AbortSignal; forMs?: number } = {},
): Promise<Reply> {
  const deadline = Date.now() + forMs;
  for (let waitMs = 100; ; waitMs = Math.min(LONGEST_WAIT_MS, waitMs * 2)) {
    try {
      return await request();
    } catch (error) {
      if (!isUnavailable(error) || Date.now() >= deadline) throw error;
      await sleep(waitMs, undefined, { signal });
    }
  }
}

/** Every page of a list, joined into one. */
export async function listAll<Item>(
  list: (query: PageQuery) => Promise<Page<Item>>,
): Promise<Page<Item> & { next_cursor: null }> {
  const items: Item[] = [];
  for await (const item of everyItem(list)) items.push(item);
  return { items, next_cursor: null };
}
