// The browser's half of single sign-on. An attempt's secret stays in its tab, so no other page can finish it.
import type { NewToken } from "../../api/access.js";
import type { SignInMethods } from "../../api/sign-in.js";
import { createTransport } from "../../client/transport.js";
import { HoldfastError } from "../../domain/errors.js";
import { readStorage, writeStorage } from "../storage.js";

export const PAGE_URL = new URL(".", location.href).href;

const send = <Reply>(method: string, path: string, body?: object): Promise<Reply> =>
  createTransport({ url: PAGE_URL, token: "none" }).json<Reply>(method, `/auth/${path}`, { body });

export const readSignInMethods = () => send<SignInMethods>("GET", "methods");

export async function startSignIn(): Promise<void> {
  const words = crypto.getRandomValues(new Uint32Array(8));
  const verifier = Array.from(words, (word) => word.toString(16).padStart(8, "0")).join("");
  const { url } = await send<{ url: string }>("POST", "start", { verifier });
  writeStorage("sessionStorage", "verifier", verifier);
  writeStorage("sessionStorage", "return-to", location.hash);
  location.assign(url);
}

/** Takes the provider's answer out of the address, and goes back to the view that was asked for. */
export async function finishSignIn(): Promise<string | undefined> {
  const query = location.search;
  if (!new URLSearchParams(query).has("state")) return undefined;
  const [verifier, hash = ""] = ["verifier", "return-to"].map((name) => {
    const value = readStorage("sessionStorage", name);
    writeStorage("sessionStorage", name, undefined);
    return value;
  });
  history.replaceState(null, "", location.pathname + hash);
  if (!verifier) throw new HoldfastError("sign_in_failed", "That sign-in did not begin in this tab; sign in again.");
  return (await send<NewToken>("POST", "finish", { verifier, query })).token;
}

/** If this fails, the token is still gone from the browser, and expires by itself. */
export function endSignIn(token: string): void {
  const request = { method: "POST", headers: { authorization: `Bearer ${token}` }, keepalive: true };
  fetch(`${PAGE_URL}auth/sign-out`, request).catch(() => {});
}
