// A key or a tap that comes just after a card appeared or moved was meant for what was there before.
import type { RefObject } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { LIMITS } from "../../domain/limits.js";
import { useEventListener } from "../use-event-listener.js";

const CHECK_EVERY_MS = 100;

/** Where an element lies in the page, whatever the person has scrolled. */
function measurePosition(element: HTMLElement): string {
  let { top, left, width } = element.getBoundingClientRect();
  for (let ancestor = element.parentElement; ancestor; ancestor = ancestor.parentElement) {
    top += ancestor.scrollTop;
    left += ancestor.scrollLeft;
  }
  return [top, left, width].map(Math.round).join();
}

/** `layout` names what the controls are now: another value is a move, though they lie in the same place. */
export function useInputGuard(controls: RefObject<HTMLElement | null>, layout: string) {
  // Only for drawing the controls: `accepts` decides.
  const [isArmed, setArmed] = useState(false);
  const observed = useRef({ position: "", layout, shownAt: Infinity, movedAt: 0, pressedAt: 0 }).current;
  observed.layout = layout;

  function checkPosition(): void {
    const now = performance.now();
    const position = controls.current ? `${observed.layout} ${measurePosition(controls.current)}` : "";
    if (position !== observed.position) Object.assign(observed, { position, movedAt: now });
    setArmed(now - Math.max(observed.shownAt, observed.movedAt) >= LIMITS.inbox.steadyMs);
  }
  /** Starts the wait again. */
  function reset(): void {
    observed.shownAt = document.hidden ? Infinity : performance.now();
    checkPosition();
  }
  function notePress(event: PointerEvent): void {
    observed.pressedAt = event.timeStamp;
  }

  useLayoutEffect(checkPosition);
  useEffect(() => {
    reset();
    const timer = setInterval(checkPosition, CHECK_EVERY_MS);
    return () => clearInterval(timer);
  }, []);
  useEventListener(document, "pointerdown", notePress, { capture: true });
  useEventListener(document, "visibilitychange", reset);

  /** Whether this input can have been meant for these controls. One that cannot starts the wait again. */
  function accepts(input: KeyboardEvent | MouseEvent): boolean {
    checkPosition();
    // Event timestamps are used because a busy page handles events late. A move does not matter to a key, which follows the focus.
    const isTap = input instanceof MouseEvent && input.detail > 0;
    const waitedMs = isTap
      ? (observed.pressedAt || input.timeStamp) - Math.max(observed.shownAt, observed.movedAt)
      : input.timeStamp - observed.shownAt;
    const isMeant = waitedMs >= LIMITS.inbox.steadyMs && !(input instanceof KeyboardEvent && input.repeat);
    if (!isMeant) reset();
    return isMeant;
  }
  return { isArmed, accepts, reset };
}
