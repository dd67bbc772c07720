import type { Session } from "../api/sessions.js";
import type { SessionRecord } from "../domain/records.js";
import { findStoredAgent, loadAgent, loadInstance } from "../store/agents.js";
import { findExecutionRecord, loadChoices } from "../store/executions.js";
import { resolveId } from "../store/lookup.js";
import { listTitlesUpTo, loadSession } from "../store/sessions.js";
import type { Reader } from "../store/store.js";
import { operation } from "./control.js";

export const readSession = operation("viewer", async ({ store }, { orgId }, id: string): Promise<Session> => {
  const session = await loadSession(store, await resolveId(store, "sessions", orgId, id));
  const { agentId } = await loadInstance(store, session.instanceId);
  const { definition } = await loadAgent(store, agentId);
  const choices = await loadChoices(store, session);
  const { inherited } = session;
  return {
    id: session.id,
    in_place: session.workspace.kind === "directory",
    model: choices?.model ?? definition.model ?? null,
    mode: choices?.mode ?? definition.mode ?? "work",
    preset: (await findStoredAgent(store, orgId, { id: agentId })) ? null : (definition.policy?.preset ?? "ask"),
    fork: inherited ? { history: await loadHistory(store, session), left_out: inherited.leftOut ?? [] } : null,
  };
});

/** The executions that led to a fork, through every fork before it. */
async function loadHistory(
  reader: Reader,
  { inherited }: SessionRecord,
): Promise<NonNullable<Session["fork"]>["history"]> {
  const forked = inherited?.forkedFrom && (await findExecutionRecord(reader, inherited.forkedFrom));
  if (!forked) return [];
  const own = (await listTitlesUpTo(reader, forked)).map((it) => ({ ...it, session_id: forked.sessionId }));
  return [...(await loadHistory(reader, await loadSession(reader, forked.sessionId))), ...own];
}
