// Which approval is shown. Only the person changes that: no arrival and no other approver replaces a card.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Approval, DecidedApproval, Decision } from "../../client/index.js";
import type { Failure } from "../../domain/errors.js";
import { useEventListener } from "../use-event-listener.js";

/** A decision whose request failed. It may have counted all the same. */
export interface Attempt {
  decision: Omit<Decision, "binding">;
  failure: Failure;
}

export interface Receipt {
  approval: Approval & Partial<DecidedApproval>;
  attempt?: Attempt;
}

interface QueueOptions {
  focusFirst?: boolean;
  /** The card to start with, which need not be waiting. No other stands in while it is `awaited`. */
  first?: Approval | "awaited";
}

export type ApprovalQueue = ReturnType<typeof useApprovalQueue>;

export function useApprovalQueue(waiting: Approval[] | undefined, { focusFirst = false, first }: QueueOptions = {}) {
  const [picked, setPicked] = useState<{ approval: Approval; focusRequest: number }>();
  const [receipt, setReceipt] = useState<Receipt>();
  const latest = useRef({
    closed: new Set<string>(),
    pending: [] as Approval[],
    index: 0,
    focusRequests: 0,
    isFirst: true,
  }).current;
  // A list that was read just before a decision still holds its approval.
  const pending = (waiting ?? []).filter(({ id }) => !latest.closed.has(id));
  latest.pending = pending;
  const withoutFocus = (approval: Approval | undefined) => approval && { approval, focusRequest: 0 };
  const withFocus = (approval: Approval | undefined) => approval && { approval, focusRequest: ++latest.focusRequests };

  useLayoutEffect(() => {
    if (first === "awaited") return;
    const next = (latest.isFirst && first) || pending[0];
    if (!picked && next) setPicked(focusFirst && latest.isFirst ? withFocus(next) : withoutFocus(next));
    if (waiting || first) latest.isFirst = false;
  });

  const index = pending.findIndex(({ id }) => id === picked?.approval.id);
  // A list that was read just after a decision has lost its approval before the card is left.
  if (index >= 0) latest.index = index;
  return {
    pending,
    current: pending[index] ?? picked?.approval,
    /** Changes each time that the person asks for a card, which is when it takes the focus. 0 for one that arrived. */
    focusRequest: picked?.focusRequest ?? 0,
    receipt,
    show: (approval: Approval) => setPicked(withFocus(approval)),
    move: (step: 1 | -1) => setPicked(withFocus(pending[index < 0 ? 0 : index + step] ?? pending[index])),
    /** Removes a finished card, and shows the next. */
    dismiss(finished: Receipt): void {
      const { id, state } = finished.approval;
      if (state !== "open") latest.closed.add(id);
      const rest = latest.pending.filter((each) => !latest.closed.has(each.id));
      const following = rest.slice(latest.index).find((each) => each.id !== id) ?? rest[0];
      // The person may have gone on to write something while the decision was on its way.
      const focus = document.activeElement;
      const next = focus === document.body || focus?.closest(".card") ? withFocus(following) : withoutFocus(following);
      setReceipt(finished);
      setPicked((current) => (current?.approval.id === id ? next : current));
    },
  };
}

export const isPlainKey = (event: KeyboardEvent): boolean =>
  event.key.length === 1 &&
  !(event.ctrlKey || event.metaKey || event.altKey || event.isComposing) &&
  !(event.target instanceof Element && event.target.closest("input, textarea, select, dialog, [popover]"));

/** J and K go through the queue. Any other letter, outside the card, only brings the focus to it. */
export function useQueueShortcuts(queue: ApprovalQueue, { everywhere }: { everywhere: boolean }): void {
  const { current: shown, show, move } = queue;
  useEventListener(document, "keydown", (event: KeyboardEvent) => {
    const isInCard = event.target instanceof Element && event.target.closest(".card") !== null;
    if (!shown || event.defaultPrevented || !isPlainKey(event) || !(isInCard || everywhere)) return;
    const key = event.key.toLowerCase();
    if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
    else if (!isInCard && /[a-z]/.test(key)) show(shown);
  });
}
