import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Button } from "../components/controls.js";

const NEAR_END_PX = 24;

/** Keeps the end of its content in view, until the person scrolls up or opens something. */
export function AutoScroll({ children }: { children: (isFollowing: boolean) => ComponentChildren }) {
  const scroller = useRef<HTMLElement>(null);
  const [isFollowing, setFollowing] = useState(true);
  const now = useRef({ isFollowing, top: 0 }).current;
  function follow(shall: boolean): void {
    now.isFollowing = shall;
    setFollowing(shall);
  }
  function noteScroll(): void {
    if (!scroller.current) return;
    const { scrollTop, scrollHeight, clientHeight } = scroller.current;
    const isNearEnd = scrollHeight - scrollTop - clientHeight < NEAR_END_PX;
    if (scrollTop < now.top && !isNearEnd) follow(false);
    else if (scrollTop > now.top && isNearEnd) follow(true);
    now.top = scrollTop;
  }
  function keepUp(): void {
    const element = scroller.current;
    if (!element || !now.isFollowing) return;
    // The person may have scrolled since the last scroll event.
    noteScroll();
    if (now.isFollowing) element.scrollTop = element.scrollHeight;
    now.top = element.scrollTop;
  }
  function onClick({ target }: MouseEvent): void {
    const element = scroller.current;
    const scrolls = element && element.scrollHeight > element.clientHeight;
    if (scrolls && target instanceof Element && target.closest("[aria-expanded=false], .gap")) follow(false);
  }

  useLayoutEffect(() => {
    const observer = new ResizeObserver(keepUp);
    for (const element of [scroller.current, scroller.current?.firstElementChild])
      if (element) observer.observe(element);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(keepUp);

  return (
    <>
      <section
        ref={scroller}
        class={`scroller ${isFollowing ? "following" : ""}`}
        // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard can only scroll what it can focus.
        tabIndex={0}
        aria-label="Transcript"
        onScroll={noteScroll}
        onClickCapture={onClick}
      >
        <div class="column">{children(isFollowing)}</div>
      </section>
      {!isFollowing && <Button label="Latest" look="small latest" icon="down" onClick={() => follow(true)} />}
    </>
  );
}
