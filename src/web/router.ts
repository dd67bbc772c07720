import { useEffect, useState } from "preact/hooks";
import { useEventListener } from "./use-event-listener.js";

export type Route =
  | { page: "inbox"; id?: string }
  | { page: "runs" }
  | { page: "new" }
  | { page: "extensions" }
  | { page: "sessions"; id: string };

const toHash = (route: Route): string => `#/${route.page}${"id" in route && route.id ? `/${route.id}` : ""}`;

export const sessionHref = (id: string): string => toHash({ page: "sessions", id });

export function navigate(route: Route): void {
  location.hash = toHash(route);
}

function parseRoute(hash: string): Route {
  const [, page, id] = /^#\/(\w+)(?:\/(\w+))?/.exec(hash) ?? [];
  if (page === "runs" || page === "new" || page === "extensions") return { page };
  if (page === "sessions" && id) return { page, id };
  return { page: "inbox", id: page === "inbox" ? id : undefined };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(parseRoute(location.hash));
  const follow = (): void => setRoute(parseRoute(location.hash));
  // The address may have changed before the listener was added.
  useEffect(follow, []);
  useEventListener(window, "hashchange", follow);
  return route;
}
