// A key or a tap that comes just after a card appeared or moved was meant for what was there before.
import type { RefObject } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { LIMITS } from "../../domain/limits.js";

const LOOK_EVERY_MS = 100;

/** Where an element lies in the page, whatever the person has scrolled. */
function placeOf(element: HTMLElement): string {
  let { top, left, width } = element.getBoundingClientRect();
  for (let around = element.parentElement; around; around = around.parentElement) {
    top += around.scrollTop;
    left += around.scrollLeft;
  }
  return [top, left, width].map(Math.round).join();
}

interface Steadiness {
  /** For drawing the controls. `takes` has the last word. */
  isSteady: boolean;
  /** Whether this input can have been meant for these controls. One that cannot starts the wait again. */
  takes(input: KeyboardEvent | MouseEvent): boolean;
  /** Starts the wait again. */
  disturb(): void;
}

/** `layout` names what the controls are now: another value is a move, though they lie in the same place. */
export function useSteadiness(controls: RefObject<HTMLElement | null>, layout: string): Steadiness {
  const [isSteady, setSteady] = useState(false);
  const seen = useRef({ place: "", layout, shownAt: Number.POSITIVE_INFINITY, movedAt: 0, pressedAt: 0 }).current;
  seen.layout = layout;

  function look(): void {
    const now = performance.now();
    const place = controls.current ? `${seen.layout} ${placeOf(controls.current)}` : "";
    if (place !== seen.place) Object.assign(seen, { place, movedAt: now });
    setSteady(now - Math.max(seen.shownAt, seen.movedAt) >= LIMITS.inbox.steadyMs);
  }
  function disturb(): void {
    seen.shownAt = document.hidden ? Number.POSITIVE_INFINITY : performance.now();
    look();
  }

  useLayoutEffect(look);
  useEffect(() => {
    const press = (event: PointerEvent): void => {
      seen.pressedAt = event.timeStamp;
    };
    disturb();
    const timer = setInterval(look, LOOK_EVERY_MS);
    document.addEventListener("pointerdown", press, true);
    document.addEventListener("visibilitychange", disturb);
    return () => {
      clearInterval(timer);
      document.removeEventListener("pointerdown", press, true);
      document.removeEventListener("visibilitychange", disturb);
    };
  }, []);

  function takes(input: KeyboardEvent | MouseEvent): boolean {
    look();
    // The times are those of the hand, not of a busy page. A key goes by the focus, which a move does not change.
    const isTap = input instanceof MouseEvent && input.detail > 0;
    const waitedMs = isTap
      ? (seen.pressedAt || input.timeStamp) - Math.max(seen.shownAt, seen.movedAt)
      : input.timeStamp - seen.shownAt;
    const isMeant = waitedMs >= LIMITS.inbox.steadyMs && !(input instanceof KeyboardEvent && input.repeat);
    if (!isMeant) disturb();
    return isMeant;
  }
  return { isSteady, takes, disturb };
}
