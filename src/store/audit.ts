import type { AuditEntry } from "../api/access.js";
import { CALL_STATUS } from "../domain/call.js";
import type { JsonObject } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import { insertRow, rows } from "./database/rows.js";
import { storedBytes } from "./database/sizes.js";
import type { PageRange } from "./records.js";
import type { Reader, Transaction } from "./store.js";

interface AuditedAct {
  orgId: string;
  actorName: string;
  action: string;
  executionId?: string;
  /** Never a secret's value. */
  detail: JsonObject;
}

/** For acts that leave no row of their own to say who did them. Written in the transaction of the act. */
export const recordAudit = (tx: Transaction, { executionId, ...act }: AuditedAct) =>
  insertRow(tx, "audit", { ...act, id: tx.newId("aud"), executionId: executionId ?? null, createdAt: tx.now });

export async function listAuditDetails(reader: Reader, executionId: string, action: string): Promise<JsonObject[]> {
  return (await rows(reader, "audit", { executionId, action }).pick("detail")).map(({ detail }) => detail);
}

export interface AuditScope {
  orgId: string;
  /** A whole id. */
  executionId?: string;
  since?: string;
}

/** Where an entry stands in the trail, and its stored size. */
type Place = { createdAt: string; id: string; bytes: number };

interface Source {
  /** In the order of (time, id). */
  listPlaces(reader: Reader, scope: AuditScope, range: PageRange): Promise<Place[]>;
  load(reader: Reader, ids: string[]): Promise<AuditEntry[]>;
}

const BATCH_SIZE = 100;

const decisions: Source = {
  listPlaces: (reader, { orgId, executionId }, range) =>
    rows(reader, "decisions", { orgId, ...(executionId && { executionId }) })
      .pageQuery(["createdAt", "id"], range)
      .innerJoin("offers", "offers.id", "decisions.offerId")
      .leftJoin("calls", "calls.id", "offers.callId")
      .select(["decisions.createdAt", "decisions.id", storedBytes(["shown", "decisions.editedArgs", "outcome"])])
      .execute(),
  async load(reader, ids) {
    const found = await rows(reader, "decisions", { id: ["in", ids] })
      .query()
      .innerJoin("offers", "offers.id", "decisions.offerId")
      .leftJoin("calls", "calls.id", "offers.callId")
      .selectAll("decisions")
      .select(["binding", "shown", "callId", "offers.state as approvalState", "calls.state as callState", "outcome"])
      .execute();
    return found.map(({ shown: { tool, args, cwd, reason }, ...row }) => ({
      id: row.id,
      at: row.createdAt,
      by: row.actorName,
      action: row.action,
      execution_id: row.executionId,
      approval_id: row.offerId,
      binding: row.binding,
      details: {
        call_id: row.callId,
        tool,
        args,
        cwd,
        reason,
        edited_args: row.editedArgs,
        comment: row.comment,
        accept_drift: row.acceptDrift,
        always_allow: row.alwaysAllow,
      },
      outcome: {
        approval: row.approvalState,
        call: row.callState && CALL_STATUS[row.callState],
        exit_code: row.outcome?.exitCode ?? null,
      },
    }));
  },
};

const submissions: Source = {
  listPlaces: (reader, { orgId, executionId }, range) =>
    rows(reader, "executions", { orgId, ...(executionId && { id: executionId }) })
      .pageQuery(["createdAt", "id"], range)
      .select(["createdAt", "id", storedBytes(["title"])])
      .execute(),
  async load(reader, ids) {
    const found = await rows(reader, "executions", { id: ["in", ids] })
      .query()
      .select(["id", "createdAt", "submitter", "title", "sessionId", "agentId", "instanceId", "phase"])
      .execute();
    return found.map((row) => ({
      id: row.id,
      at: row.createdAt,
      by: row.submitter.name,
      action: "submit",
      execution_id: row.id,
      details: { title: row.title, session_id: row.sessionId, agent_id: row.agentId, instance_id: row.instanceId },
      outcome: { phase: row.phase },
    }));
  },
};

const actsIn = (table: "audit" | "changeDecisions"): Source => ({
  listPlaces: (reader, { orgId, executionId }, range) =>
    rows(reader, table, { orgId, ...(executionId && { executionId }) })
      .pageQuery(["createdAt", "id"], range)
      .select(["createdAt", "id", storedBytes(["detail"])])
      .execute(),
  load: async (reader, ids) =>
    (await rows(reader, table, { id: ["in", ids] }).list()).map((act) => ({
      id: act.id,
      at: act.createdAt,
      by: act.actorName,
      action: act.action,
      execution_id: act.executionId ?? undefined,
      // The rest of a review's detail is its own bookkeeping.
      details: table === "audit" ? act.detail : { paths: act.detail.paths ?? [] },
    })),
});

const SOURCES = [submissions, decisions, actsIn("changeDecisions"), actsIn("audit")];

type SourcedPlace = Place & { source: Source };

async function* mergePlaces(reader: Reader, scope: AuditScope): AsyncGenerator<SourcedPlace, void> {
  const listAfter = (source: Source, createdAt: string, id: string) =>
    source.listPlaces(reader, scope, { after: { createdAt, id }, limit: BATCH_SIZE });
  const queues = await Promise.all(
    SOURCES.map(async (source) => ({ source, places: await listAfter(source, scope.since ?? "", "") })),
  );
  const nextTime = ({ places }: (typeof queues)[number]): string => places[0]?.createdAt ?? "never";
  for (;;) {
    const earliest = queues.reduce((best, queue) => (nextTime(queue) < nextTime(best) ? queue : best));
    const place = earliest.places.shift();
    if (!place) return;
    yield { ...place, source: earliest.source };
    if (earliest.places.length === 0) earliest.places = await listAfter(earliest.source, place.createdAt, place.id);
  }
}

/** An entry that was deleted meanwhile is left out. */
async function loadEntries(reader: Reader, places: SourcedPlace[]): Promise<AuditEntry[]> {
  const entries = new Map<string, AuditEntry>();
  for (const source of SOURCES) {
    const ids = places.filter((place) => place.source === source).map(({ id }) => id);
    if (ids.length > 0) for (const entry of await source.load(reader, ids)) entries.set(entry.id, entry);
  }
  return places.flatMap(({ id }) => entries.get(id) ?? []);
}

/** Who did what, oldest first, in batches of a few small entries or one large one. Each is loaded only on demand. */
export async function* readAuditTrail(reader: Reader, scope: AuditScope) {
  const toBatch = (places: SourcedPlace[], bytes: number) => ({ bytes, load: () => loadEntries(reader, places) });
  let [places, bytes]: [SourcedPlace[], number] = [[], 0];
  for await (const place of mergePlaces(reader, scope)) {
    if (places.length === BATCH_SIZE || (places.length > 0 && bytes + place.bytes > LIMITS.api.smallBytes)) {
      yield toBatch(places, bytes);
      [places, bytes] = [[], 0];
    }
    places.push(place);
    bytes += place.bytes;
  }
  if (places.length > 0) yield toBatch(places, bytes);
}
