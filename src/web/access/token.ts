import { readStored, store } from "../stored.js";

/** Takes `#token=…` out of the address, so that it is not copied, bookmarked or seen on a shared screen. */
export function takeTokenFromAddress(): string | undefined {
  const token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  if (token === null) return undefined;
  history.replaceState(null, "", location.pathname + location.search);
  return token;
}

export const storedToken = (): string | undefined =>
  readStored("sessionStorage", "token") ?? readStored("localStorage", "token");

/** A token outlives its tab only by request: whatever next listens on this address could read it. */
export function keepToken(token: string, onThisDevice: boolean): void {
  store("sessionStorage", "token", token);
  if (onThisDevice) store("localStorage", "token", token);
}

export function forgetToken(token: string): void {
  for (const place of ["sessionStorage", "localStorage"] as const)
    if (readStored(place, "token") === token) store(place, "token", undefined);
}
