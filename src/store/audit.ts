import { sql } from "kysely";
import type { AuditEntry } from "../api/access.js";
import { CALL_STATUS } from "../domain/call.js";
import type { JsonObject } from "../domain/json.js";
import { toRow } from "./database/rows.js";
import type { Queries } from "./database/tables.js";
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
export async function recordAudit(tx: Transaction, { executionId, ...act }: AuditedAct): Promise<void> {
  const record = { ...act, id: tx.newId("aud"), executionId: executionId ?? null, createdAt: tx.now };
  await tx.db.insertInto("audit").values(toRow(record)).execute();
}

export interface AuditScope {
  orgId: string;
  /** A whole id. */
  executionId?: string;
  since?: string;
}

/** The entries that come after a place in the order of (time, id). */
type Source = (db: Queries, scope: AuditScope, after: Pick<AuditEntry, "at" | "id">) => Promise<AuditEntry[]>;

const BATCH_SIZE = 100;

function within(table: string, executionColumn: string, scope: AuditScope, after: Pick<AuditEntry, "at" | "id">) {
  const column = (name: string) => sql.ref(`${table}.${name}`);
  const ofExecution = scope.executionId ? sql`and ${column(executionColumn)} = ${scope.executionId}` : sql``;
  return sql<boolean>`${column("org_id")} = ${scope.orgId} ${ofExecution}
    and (${column("created_at")}, ${column("id")}) > (${after.at}, ${after.id})`;
}

const decisions: Source = async (db, scope, after) => {
  const rows = await db
    .selectFrom("decisions")
    .innerJoin("offers", "offers.id", "decisions.offerId")
    .leftJoin("calls", "calls.id", "offers.callId")
    .selectAll("decisions")
    .select(["binding", "shown", "callId", "offers.state as approvalState", "calls.state as callState", "outcome"])
    .where(within("decisions", "execution_id", scope, after))
    .orderBy("decisions.createdAt")
    .orderBy("decisions.id")
    .limit(BATCH_SIZE)
    .execute();
  return rows.map(({ shown: { tool, args, cwd, reason }, ...row }) => ({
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

const submissions: Source = async (db, scope, after) => {
  const rows = await db
    .selectFrom("executions")
    .select(["id", "createdAt", "submitter", "title", "sessionId", "agentId", "instanceId", "phase"])
    .where(within("executions", "id", scope, after))
    .orderBy(sql`created_at, id`)
    .limit(BATCH_SIZE)
    .execute();
  return rows.map((row) => ({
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
  async (db, scope, after) => {
    const rows = await db
      .selectFrom(table)
      .select(["id", "createdAt", "actorName", "action", "executionId", "detail"])
      .where(within(table, "execution_id", scope, after))
      .orderBy(sql`created_at, id`)
      .limit(BATCH_SIZE)
      .execute();
    return rows.map(({ id, createdAt, actorName, action, executionId, detail }) => ({
      id,
      at: createdAt,
      by: actorName,
      action,
      execution_id: executionId ?? undefined,
      // The rest of a review's detail is its own bookkeeping.
      details: table === "audit" ? detail : { paths: detail.paths ?? [] },
    }));
  };

const SOURCES = [submissions, decisions, actsIn("changeDecisions"), actsIn("audit")];

/** Who did what, oldest first. It holds one batch of each source, however long the trail is. */
export async function* readAuditTrail({ db }: Reader, scope: AuditScope): AsyncGenerator<AuditEntry, void> {
  const start = { at: scope.since ?? "", id: "" };
  const queues = await Promise.all(SOURCES.map(async (read) => ({ read, entries: await read(db, scope, start) })));
  const nextTime = ({ entries }: (typeof queues)[number]): string => entries[0]?.at ?? "never";
  for (;;) {
    const earliest = queues.reduce((best, queue) => (nextTime(queue) < nextTime(best) ? queue : best));
    const entry = earliest.entries.shift();
    if (!entry) return;
    yield entry;
    if (earliest.entries.length === 0) earliest.entries = await earliest.read(db, scope, entry);
  }
}
