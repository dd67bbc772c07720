// What a command acts on when its id is left out.

import type { Page } from "../api/executions.js";
import { type Approval, type Client, type ExecutionSummary, everyItem, type PageQuery } from "../client/index.js";
import { HoldfastError } from "../domain/errors.js";
import { OPEN_PHASES } from "../domain/phase.js";
import { shortId } from "../domain/text.js";

const MAX_NAMED = 5;

export async function collect<Item>(
  list: (query: PageQuery) => Promise<Page<Item>>,
): Promise<Page<Item> & { next_cursor: null }> {
  const items: Item[] = [];
  for await (const item of everyItem(list)) items.push(item);
  return { items, next_cursor: null };
}

function onlyOne<Item extends { id: string }>(items: Item[], noun: string, none: string): Item {
  const [first, second] = items;
  if (!first) throw new HoldfastError("not_found", none);
  if (!second) return first;
  const ids = items.slice(0, MAX_NAMED).map(({ id }) => shortId(id));
  const more = items.length > MAX_NAMED ? ", …" : "";
  throw new HoldfastError("ambiguous_id", `There is more than one ${noun}; name one: ${ids.join(", ")}${more}.`);
}

async function openExecutions(client: Client): Promise<ExecutionSummary[]> {
  const pages = await Promise.all(OPEN_PHASES.map((phase) => client.executions.list({ phase })));
  // One that changes phase between the requests is listed twice.
  return [...new Map(pages.flatMap(({ items }) => items).map((item) => [item.id, item])).values()];
}

/** For arguments that may begin with an execution's or a session's id. */
export function splitOffId(words: string[]): { id?: string; rest: string[] } {
  const [first = "", ...rest] = words;
  return /^(aex|ses)_\w*$/.test(first) ? { id: first, rest } : { rest: words };
}

/** A session's id stands for its latest execution. */
export async function namedExecutionId(client: Client, id: string): Promise<string> {
  if (!id.startsWith("ses_")) return id;
  const { items } = await client.executions.list({ session_id: id, limit: 1 });
  return onlyOne(items, "execution", `The session ${id} has no execution; see holdfast list.`).id;
}

/** For a command that changes something: the only execution that it could mean. */
export async function executionToSteer(client: Client, id: string | undefined, paused = false): Promise<string> {
  if (id !== undefined) return namedExecutionId(client, id);
  const open = await openExecutions(client);
  const candidates = paused ? open.filter(({ phase, requested }) => phase === "PAUSED" || requested === "pause") : open;
  const kind = paused ? "paused" : "open";
  return onlyOne(candidates, `${kind} execution`, `No execution is ${kind}; see holdfast list.`).id;
}

/** For a command that only looks: the only open execution, or with none open, the latest. */
export async function executionToRead(client: Client, id: string | undefined): Promise<string> {
  if (id !== undefined) return namedExecutionId(client, id);
  const open = await openExecutions(client);
  const candidates = open.length > 0 ? open : (await client.executions.list({ limit: 1 })).items;
  return onlyOne(candidates, "open execution", 'Nothing has run yet; start with holdfast run "task".').id;
}

/** An execution's id, or none, stands for the only offer that waits. */
export async function offerToDecide(client: Client, id: string | undefined): Promise<Approval> {
  if (id !== undefined && !id.startsWith("aex_")) return client.approvals.get(id);
  const offers = id ? (await client.executions.get(id)).pending_approvals : (await client.approvals.list()).items;
  return onlyOne(offers, "call waiting", "Nothing is waiting for approval; see holdfast list.");
}
