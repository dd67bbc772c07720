import type { Approval, Client } from "../../client/index.js";
import { type DecidedEvent, type DecisionSummary, describeDecision } from "../../client/narration.js";

const RECENT_EVENTS = 200;

/** How an approval was closed, and by whom. Only the execution's events name who skipped or rejected. */
export async function readClosing(client: Client, { id, execution_id }: Approval): Promise<DecisionSummary> {
  const { state } = await client.approvals.get(id);
  if (state === "cancelled") return { words: "Withdrawn, because the run was cancelled or has ended", tone: "plain" };
  const { last_event_id: lastId } = await client.executions.get(execution_id);

  async function findAfter(after: number): Promise<DecidedEvent | undefined> {
    for await (const event of client.executions.events(execution_id, { after })) {
      if (event.type === "approval.decided" && event.approval_id === id && event.state !== "open") return event;
      if (event.id >= lastId) break;
    }
    return undefined;
  }
  const recent = Math.max(0, lastId - RECENT_EVENTS);
  const decided = (await findAfter(recent)) ?? (recent > 0 ? await findAfter(0) : undefined);
  return decided ? describeDecision(decided) : { words: `No longer waiting: it was ${state}`, tone: "plain" };
}
