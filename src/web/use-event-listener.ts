import { useEffect, useRef } from "preact/hooks";

/** Listens while the component is mounted, with the listener of its latest render. */
export function useEventListener<Fired extends Event>(
  target: EventTarget,
  type: string,
  listener: (event: Fired) => void,
  options?: AddEventListenerOptions,
): void {
  const latest = useRef(listener);
  latest.current = listener;
  useEffect(() => {
    const forward = (event: Event): void => latest.current(event as Fired);
    target.addEventListener(type, forward, options);
    return () => target.removeEventListener(type, forward, options);
  }, []);
}
