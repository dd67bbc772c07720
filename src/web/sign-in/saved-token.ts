// Where the browser keeps a token, and how one tab's sign-out reaches the others.
import { clearDrafts } from "../drafts.js";
import { readStorage, writeStorage } from "../storage.js";

/** The time of the device's last sign-out. Each tab keeps the one that it has seen, so a tab that slept notices too. */
const SIGNED_OUT = "signed-out";

export const loadToken = (): string | undefined =>
  readStorage("sessionStorage", "token") ?? readStorage("localStorage", "token");

/** A token outlives its tab only by request: whatever next listens on this address could read it. */
export function saveToken(token: string, onThisDevice: boolean): void {
  writeStorage("sessionStorage", "token", token);
  if (onThisDevice) writeStorage("localStorage", "token", token);
}

export function clearToken(token: string): void {
  for (const area of ["sessionStorage", "localStorage"] as const)
    if (readStorage(area, "token") === token) writeStorage(area, "token", undefined);
}

export function announceSignOut(): void {
  writeStorage("localStorage", "token", undefined);
  writeStorage("localStorage", SIGNED_OUT, new Date().toISOString());
}

/** Empties this tab if any tab has signed out since it last looked, and says whether one has. */
export function followSignOut(): boolean {
  const last = readStorage("localStorage", SIGNED_OUT);
  if (last === readStorage("sessionStorage", SIGNED_OUT)) return false;
  writeStorage("sessionStorage", SIGNED_OUT, last);
  writeStorage("sessionStorage", "token", undefined);
  clearDrafts();
  return true;
}

/** Takes `#token=…` out of the address, so that it is not copied, bookmarked or seen on a shared screen. */
export function takeTokenFromUrl(): string | undefined {
  const token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  if (token === null) return undefined;
  history.replaceState(null, "", location.pathname + location.search);
  return token;
}
