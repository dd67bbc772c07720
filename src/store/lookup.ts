import { sql } from "kysely";
import { HoldfastError } from "../domain/errors.js";
import { firstChars, formatList, shortId } from "../domain/text.js";
import type { Reader } from "./store.js";

const MAX_NAMED = 5;

const KINDS = {
  executions: { prefix: "aex", noun: "execution", listing: "holdfast list" },
  sessions: { prefix: "ses", noun: "session", listing: "holdfast list" },
  approvals: { prefix: "apr", noun: "approval", listing: "holdfast approvals" },
  agents: { prefix: "agt", noun: "agent", listing: "holdfast agents list" },
  instances: { prefix: "ain", noun: "agent instance", listing: "holdfast instances list" },
  tokens: { prefix: "tok", noun: "token", listing: "holdfast tokens list" },
  rules: { prefix: "rul", noun: "rule", listing: "holdfast policy list" },
} as const;

/** The whole id of the org's one record whose id starts so. The type's prefix may be left out. */
export async function resolveId(
  reader: Reader,
  kind: keyof typeof KINDS,
  orgId: string,
  typed: string,
): Promise<string> {
  const { prefix, noun, listing } = KINDS[kind];
  const digits = new RegExp(`^(?:${prefix}_)?([0-9a-f]{1,40})$`).exec(typed.trim().toLowerCase())?.[1];
  const start = `${prefix}_${digits}`;
  // "g" sorts after every hex digit. Given the bare column, SQLite would read the org's whole index and not this range.
  const inOrg = reader.db.selectFrom(kind === "approvals" ? "offers" : kind).where(sql`org_id || ''`, "=", orgId);
  let matches = inOrg.select("id").where("id", ">=", start).where("id", "<", `${start}g`);
  // An inline agent and its instance have no name. Only their own session may use them.
  if (kind === "agents" || kind === "instances") matches = matches.where(sql`name`, "is not", null);
  const [match, another] = digits ? await matches.limit(2).execute() : [];
  const quoted = JSON.stringify(firstChars(typed, 80));
  if (!match) throw new HoldfastError("not_found", `There is no ${noun} ${quoted}; \`${listing}\` shows the ids.`);
  if (another)
    throw new HoldfastError("ambiguous_id", `More than one ${noun} starts with ${quoted}; give more of the id.`);
  return match.id;
}

/** The one id among those of the records that have a name, or undefined if none has it. */
export function onlyNamed(name: string, ids: readonly string[]): string | undefined {
  if (ids.length <= 1) return ids[0];
  const choices = formatList(ids.map(shortId).sort(), MAX_NAMED);
  throw new HoldfastError(
    "ambiguous_id",
    `${JSON.stringify(firstChars(name, 80))} is the name of ${choices}; give one of the ids.`,
  );
}
