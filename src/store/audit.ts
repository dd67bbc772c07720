import type { AuditEntry } from "../api/access.js";
import { CALL_STATUS } from "../domain/call.js";
import type { JsonObject } from "../domain/json.js";
import { insertRow, rows } from "./database/rows.js";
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

/** One batch of entries, in the order of (time, id). */
type Source = (reader: Reader, scope: AuditScope, batch: PageRange) => Promise<AuditEntry[]>;

const BATCH_SIZE = 100;

const decisions: Source = async (reader, { orgId, executionId }, batch) => {
  const found = await rows(reader, "decisions", { orgId, ...(executionId && { executionId }) })
    .pageQuery(["createdAt", "id"], batch)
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
};

const submissions: Source = async (reader, { orgId, executionId }, batch) => {
  const found = await rows(reader, "executions", { orgId, ...(executionId && { id: executionId }) })
    .pageQuery(["createdAt", "id"], batch)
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
};

const actsIn =
  (table: "audit" | "changeDecisions"): Source =>
  async (reader, { orgId, executionId }, batch) => {
    const acts = rows(reader, table, { orgId, ...(executionId && { executionId }) });
    return (await acts.page(["createdAt", "id"], batch)).map((act) => ({
      id: act.id,
      at: act.createdAt,
      by: act.actorName,
      action: act.action,
      execution_id: act.executionId ?? undefined,
      // The rest of a review's detail is its own bookkeeping.
      details: table === "audit" ? act.detail : { paths: act.detail.paths ?? [] },
    }));
  };

const SOURCES = [submissions, decisions, actsIn("changeDecisions"), actsIn("audit")];

/** Who did what, oldest first. It holds one batch of each source, however long the trail is. */
export async function* readAuditTrail(reader: Reader, scope: AuditScope): AsyncGenerator<AuditEntry, void> {
  const readAfter = (source: Source, createdAt: string, id: string) =>
    source(reader, scope, { after: { createdAt, id }, limit: BATCH_SIZE });
  const queues = await Promise.all(
    SOURCES.map(async (source) => ({ source, entries: await readAfter(source, scope.since ?? "", "") })),
  );
  const nextTime = ({ entries }: (typeof queues)[number]): string => entries[0]?.at ?? "never";
  for (;;) {
    const earliest = queues.reduce((best, queue) => (nextTime(queue) < nextTime(best) ? queue : best));
    const entry = earliest.entries.shift();
    if (!entry) return;
    yield entry;
    if (earliest.entries.length === 0) earliest.entries = await readAfter(earliest.source, entry.at, entry.id);
  }
}
