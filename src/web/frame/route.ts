import { useEffect, useState } from "preact/hooks";

export type Route =
  | { page: "inbox"; id?: string }
  | { page: "runs" }
  | { page: "new" }
  | { page: "extensions" }
  | { page: "sessions"; id: string };

const addressOf = (route: Route): string => `#/${route.page}${"id" in route && route.id ? `/${route.id}` : ""}`;

export const sessionAddress = (id: string): string => addressOf({ page: "sessions", id });

export function go(route: Route): void {
  location.hash = addressOf(route);
}

function routeOf(hash: string): Route {
  const [, page, id] = /^#\/(\w+)(?:\/(\w+))?/.exec(hash) ?? [];
  if (page === "runs" || page === "new" || page === "extensions") return { page };
  if (page === "sessions" && id) return { page, id };
  return { page: "inbox", id: page === "inbox" ? id : undefined };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(routeOf(location.hash));
  useEffect(() => {
    const follow = (): void => setRoute(routeOf(location.hash));
    follow();
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}
