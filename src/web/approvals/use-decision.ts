import { useEffect, useRef, useState } from "preact/hooks";
import type { Approval, Client, Decision } from "../../client/index.js";
import { type DecidedEvent, type DecisionSummary, describeDecision } from "../../client/narration.js";
import { toFailure } from "../../domain/errors.js";
import { useAccount } from "../account.js";
import { useMutation, useQuery } from "../api-hooks.js";
import type { ApprovalQueue } from "./use-queue.js";

const RECENT_EVENTS = 200;

/** Sends this person's decision, and finds out whose counted when it was not theirs. */
export function useDecision(approval: Approval, queue: ApprovalQueue, onSent: () => void) {
  const { client } = useAccount();
  const { mutate, isBusy, error } = useMutation();
  const [hasLost, setLost] = useState(false);
  const isMounted = useRef(true);
  useEffect(
    () => () => {
      isMounted.current = false;
    },
    [],
  );

  const isClosed = hasLost || (!isBusy && !queue.pending.some(({ id }) => id === approval.id));
  const outcome = useQuery(async () => (isClosed ? fetchOutcome(client, approval) : undefined), [isClosed]);

  const decide = (decision: Omit<Decision, "binding">): Promise<void> =>
    mutate(async () => {
      try {
        const decided = await client.approvals.decide(approval.id, { ...decision, binding: approval.binding });
        const summary = describeDecision({ action: decision.action, state: decided.state, by: "you" });
        queue.dismiss({ ...summary, approval: { ...decided, args: decision.args ?? decided.args } });
      } catch (cause) {
        const { code, message } = toFailure(cause);
        // The person has gone on to another card, and must still hear that this decision did not count.
        if (!isMounted.current) {
          const why = code === "offer_closed" ? (await fetchOutcome(client, approval)).words : message;
          queue.dismiss({ words: `Your decision did not count. ${why}`, tone: "bad", approval });
        } else if (code === "offer_closed") setLost(true);
        else throw cause;
      } finally {
        onSent();
      }
    });

  return { decide, isBusy, isClosed, hasLost, outcome: outcome.value, error: isClosed ? outcome.error : error };
}

/** How an approval was closed, and by whom. Only the execution's events name who skipped or rejected. */
async function fetchOutcome(client: Client, { id, execution_id }: Approval): Promise<DecisionSummary> {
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
