// Which approval is on show. Only the person changes that: no arrival and no other approver replaces a card.
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Approval } from "../../client/index.js";
import type { DecisionSummary } from "../../client/narration.js";

export interface Receipt extends DecisionSummary {
  approval: Approval;
}

export interface Deck {
  open: Approval[];
  shown?: Approval;
  /** Changes each time that the person asks for a card, which is when it takes the focus. 0 for one that arrived. */
  askedFor: number;
  receipt?: Receipt;
  show(approval: Approval): void;
  move(step: 1 | -1): void;
  /** Puts away a card that is finished with, and shows the next. */
  leave(receipt: Receipt): void;
}

export function useDeck(waiting: Approval[] | undefined, { focusFirst = false } = {}): Deck {
  const [picked, setPicked] = useState<{ approval: Approval; askedFor: number }>();
  const [receipt, setReceipt] = useState<Receipt>();
  const memory = useRef({
    closed: new Set<string>(),
    open: [] as Approval[],
    index: 0,
    asks: 0,
    isFirst: true,
  }).current;
  // A list that was read just before a decision still holds its approval.
  const open = (waiting ?? []).filter(({ id }) => !memory.closed.has(id));
  memory.open = open;
  const arrived = (approval: Approval | undefined) => approval && { approval, askedFor: 0 };
  const ask = (approval: Approval | undefined) => approval && { approval, askedFor: ++memory.asks };

  useLayoutEffect(() => {
    if (!picked && open[0]) setPicked(focusFirst && memory.isFirst ? ask(open[0]) : arrived(open[0]));
    if (waiting) memory.isFirst = false;
  });

  const index = open.findIndex(({ id }) => id === picked?.approval.id);
  // A list that was read just after a decision has lost its approval before the card is left.
  if (index >= 0) memory.index = index;
  return {
    open,
    shown: open[index] ?? picked?.approval,
    askedFor: picked?.askedFor ?? 0,
    receipt,
    show: (approval) => setPicked(ask(approval)),
    move: (step) => setPicked(ask(open[index < 0 ? 0 : index + step] ?? open[index])),
    leave(finished) {
      const { id, state } = finished.approval;
      if (state !== "open") memory.closed.add(id);
      const rest = memory.open.filter((each) => !memory.closed.has(each.id));
      const following = rest.slice(memory.index).find((each) => each.id !== id) ?? rest[0];
      // The person may have gone on to write something while the decision was on its way.
      const focus = document.activeElement;
      const next = focus === document.body || focus?.closest(".card") ? ask(following) : arrived(following);
      setReceipt(finished);
      setPicked((current) => (current?.approval.id === id ? next : current));
    },
  };
}

export const isPlainKey = (event: KeyboardEvent): boolean =>
  event.key.length === 1 &&
  !(event.ctrlKey || event.metaKey || event.altKey || event.isComposing) &&
  !(event.target instanceof Element && event.target.closest("input, textarea, select, dialog, [popover]"));

/** J and K go through the deck. Any other letter, outside the card, only brings the focus to it. */
export function useDeckKeys(deck: Deck, { everywhere }: { everywhere: boolean }): void {
  const latest = useRef(deck);
  latest.current = deck;
  useEffect(() => {
    function onKey(event: KeyboardEvent): void {
      const { shown, show, move } = latest.current;
      const isInCard = event.target instanceof Element && event.target.closest(".card") !== null;
      if (!shown || event.defaultPrevented || !isPlainKey(event) || !(isInCard || everywhere)) return;
      const key = event.key.toLowerCase();
      if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
      else if (!isInCard && /[a-z]/.test(key)) show(shown);
    }
    document.addEventListener("keydown", onKey);
    return () => document.removeEventListener("keydown", onKey);
  }, [everywhere]);
}
