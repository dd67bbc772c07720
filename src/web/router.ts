import { useEffect, useState } from "preact/hooks";
import { useEventListener } from "./use-event-listener.js";

/** The state of a page that belongs in its address. An empty value is left out. */
export type RouteQuery = Record<string, string | undefined>;

export type Route = { query?: RouteQuery } & (
  | { page: "inbox"; id?: string }
  | { page: "runs" }
  | { page: "new" }
  | { page: "extensions" }
  | { page: "sessions"; id: string }
);

export function toHref(route: Route): string {
  const given = Object.entries(route.query ?? {}).flatMap(([name, value]) => (value ? [[name, value]] : []));
  const query = given.length > 0 ? `?${new URLSearchParams(given)}` : "";
  return `#/${route.page}${"id" in route && route.id ? `/${route.id}` : ""}${query}`;
}

export const sessionHref = (id: string, query?: RouteQuery): string => toHref({ page: "sessions", id, query });

/** With `replace`, Back does not return to the address that is left. */
export function navigate(route: Route, { replace = false } = {}): void {
  if (replace) location.replace(toHref(route));
  else location.hash = toHref(route);
}

function parseRoute(hash: string): Route {
  const [, page, id, search] = /^#\/(\w+)(?:\/([^/?]+))?[^?]*(.*)/.exec(hash) ?? [];
  const query = Object.fromEntries(new URLSearchParams(search));
  if (page === "runs" || page === "new" || page === "extensions") return { page, query };
  if (page === "sessions" && id) return { page, id, query };
  return { page: "inbox", id: page === "inbox" ? id : undefined, query };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(parseRoute(location.hash));
  const follow = (): void => setRoute(parseRoute(location.hash));
  // The address may have changed before the listener was added.
  useEffect(follow, []);
  useEventListener(window, "hashchange", follow);
  return route;
}
