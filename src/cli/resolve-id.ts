// Finds the execution or approval that a command acts on, also when its id is left out.

import type { Approval, Client, ExecutionSummary } from "../client/index.js";
import { HoldfastError } from "../domain/errors.js";
import { OPEN_PHASES } from "../domain/execution.js";
import { shortId } from "../domain/text.js";

const MAX_NAMED = 5;

/** For arguments that may begin with an execution's or a session's id. */
export function splitOffId(words: string[]): { id?: string; rest: string[] } {
  const [first = "", ...rest] = words;
  return /^(aex|ses)_\w*$/.test(first) ? { id: first, rest } : { rest: words };
}

/** A session's id stands for its latest execution. */
export async function resolveExecutionId(client: Client, id: string): Promise<string> {
  if (!id.startsWith("ses_")) return id;
  const { items } = await client.executions.list({ session_id: id, limit: 1 });
  return onlyOne(items, "execution", `The session ${id} has no execution; see holdfast list.`).id;
}

/** For a command that changes something: the only execution that it could mean. */
export async function findExecutionToSteer(client: Client, id: string | undefined, paused = false): Promise<string> {
  if (id !== undefined) return resolveExecutionId(client, id);
  const open = await listOpenExecutions(client);
  const candidates = paused ? open.filter(({ phase, requested }) => phase === "PAUSED" || requested === "pause") : open;
  const kind = paused ? "paused" : "open";
  return onlyOne(candidates, `${kind} execution`, `No execution is ${kind}; see holdfast list.`).id;
}

/** For a command that only looks: the only open execution, or with none open, the latest. */
export async function findExecutionToRead(client: Client, id: string | undefined): Promise<string> {
  if (id !== undefined) return resolveExecutionId(client, id);
  const open = await listOpenExecutions(client);
  const candidates = open.length > 0 ? open : (await client.executions.list({ limit: 1 })).items;
  return onlyOne(candidates, "open execution", 'Nothing has run yet; start with holdfast run "task".').id;
}

/** An execution's id, or none, stands for the only approval that waits. `kind` leaves out those of the other kind. */
export async function findApprovalToDecide(
  client: Client,
  id: string | undefined,
  kind?: "call" | "question",
): Promise<Approval> {
  const fits = ({ reason }: Approval): boolean => !kind || (reason === "question") === (kind === "question");
  const candidates =
    id === undefined
      ? (await client.approvals.list()).items
      : id.startsWith("aex_")
        ? (await client.executions.get(id)).pending_approvals
        : [await client.approvals.get(id)];
  const [other] = candidates.some(fits) ? [] : candidates;
  if (other) {
    const [what, verb] = kind === "call" ? ["question", "answer"] : ["held call", "approve"];
    const message = `${shortId(other.id)} is a ${what} and not a ${kind}; use holdfast ${verb}, or holdfast skip.`;
    throw new HoldfastError("invalid_request", message);
  }
  const none = kind === "question" ? "No question is waiting" : "Nothing is waiting for approval";
  return onlyOne(candidates.filter(fits), `${kind ?? "call"} waiting`, `${none}; see holdfast list.`);
}

function onlyOne<Item extends { id: string }>(items: Item[], noun: string, none: string): Item {
  const [first, second] = items;
  if (!first) throw new HoldfastError("not_found", none);
  if (!second) return first;
  const ids = items.slice(0, MAX_NAMED).map(({ id }) => shortId(id));
  const more = items.length > MAX_NAMED ? ", …" : "";
  throw new HoldfastError("ambiguous_id", `There is more than one ${noun}; name one: ${ids.join(", ")}${more}.`);
}

async function listOpenExecutions(client: Client): Promise<ExecutionSummary[]> {
  const pages = await Promise.all(OPEN_PHASES.map((phase) => client.executions.list({ phase })));
  // One that changes phase between the requests is listed twice.
  return [...new Map(pages.flatMap(({ items }) => items).map((item) => [item.id, item])).values()];
}
