import { useEffect, useRef, useState } from "preact/hooks";
import type { Approval, Decision } from "../../client/index.js";
import { describeDecision } from "../../client/narration.js";
import { failureOf } from "../../domain/errors.js";
import { useAccount } from "../access/account.js";
import { useAct, useLoad } from "../load.js";
import { readClosing } from "./closing.js";
import type { Deck } from "./deck.js";

/** Sends this person's decision, and finds out whose counted when it was not theirs. */
export function useDecision(approval: Approval, deck: Deck, onSent: () => void) {
  const { client } = useAccount();
  const { act, isBusy, error } = useAct();
  const [hasLost, setLost] = useState(false);
  const isOnShow = useRef(true);
  useEffect(
    () => () => {
      isOnShow.current = false;
    },
    [],
  );

  const isClosed = hasLost || (!isBusy && !deck.open.some(({ id }) => id === approval.id));
  const closing = useLoad(async () => (isClosed ? readClosing(client, approval) : undefined), [isClosed]);

  const decide = (decision: Omit<Decision, "binding">): Promise<void> =>
    act(async () => {
      try {
        const decided = await client.approvals.decide(approval.id, { ...decision, binding: approval.binding });
        const verdict = describeDecision({ action: decision.action, state: decided.state, by: "you" });
        deck.leave({ ...verdict, approval: { ...decided, args: decision.args ?? decided.args } });
      } catch (cause) {
        const { code, message } = failureOf(cause);
        // The person has gone on to another card, and must still hear that this decision did not count.
        if (!isOnShow.current) {
          const why = code === "offer_closed" ? (await readClosing(client, approval)).words : message;
          deck.leave({ words: `Your decision did not count. ${why}`, tone: "bad", approval });
        } else if (code === "offer_closed") setLost(true);
        else throw cause;
      } finally {
        onSent();
      }
    });

  return { decide, isBusy, isClosed, hasLost, closing: closing.value, error: isClosed ? closing.error : error };
}
