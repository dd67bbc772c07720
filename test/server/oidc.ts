// A real OpenID provider, at which whoever `account` names is always the one at the keyboard.
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";
import { afterThisTest, testPort } from "../support/index.js";

export const CLIENT_SECRET = "a secret: with/odd+characters-%";
const SIGNING_KEY = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

export async function startProvider(redirectUri: string, { client = {}, ...settings } = {}) {
  const port = await testPort();
  const issuer = `http://127.0.0.1:${port}`;
  const known = new Map();
  const provider = new Provider(issuer, {
    clients: [{ client_id: "holdfast", client_secret: CLIENT_SECRET, redirect_uris: [redirectUri], ...client }],
    claims: { email: ["email", "email_verified"], profile: ["nickname", "realm"], groups: ["groups"] },
    features: { devInteractions: { enabled: false } },
    jwks: { keys: [SIGNING_KEY] },
    cookies: { keys: ["of the tests"] },
    ttl: Object.fromEntries(["AccessToken", "Grant", "IdToken", "Interaction", "Session"].map((kind) => [kind, 600])),
    findAccount: (_context, accountId) => ({ accountId, claims: () => known.get(accountId) }),
    ...settings,
  });
  const answer = provider.callback();
  const server = createServer(async (request, response) => {
    if (!request.url.startsWith("/interaction/")) return answer(request, response);
    if (!state.account) return provider.interactionFinished(request, response, { error: "access_denied" });
    const accountId = state.account.sub;
    known.set(accountId, state.account);
    const grant = new provider.Grant({ accountId, clientId: "holdfast" });
    grant.addOIDCScope((await provider.interactionDetails(request, response)).params.scope);
    await provider.interactionFinished(request, response, {
      login: { accountId },
      consent: { grantId: await grant.save() },
    });
  });
  const state = {
    issuer,
    account: undefined,
    start: () => once(server.listen(port, "127.0.0.1"), "listening"),
    stop: () => new Promise((resolve) => server.close(resolve).closeAllConnections()),
    /** Follows the provider's redirects as a new browser would, and returns the query that it comes back with. */
    async visit(address: string): Promise<string> {
      const cookies = [];
      while (address.startsWith(issuer)) {
        const response = await fetch(address, { redirect: "manual", headers: { cookie: cookies.join("; ") } });
        if (!response.headers.has("location")) throw new Error(await response.text());
        cookies.unshift(...response.headers.getSetCookie().map((cookie) => cookie.split(";")[0]));
        address = new URL(response.headers.get("location"), issuer).href;
      }
      return new URL(address).search;
    },
  };
  await state.start();
  afterThisTest(state.stop);
  return state;
}

export const account = (name: string, groups: unknown, more = {}) => ({
  ...{ sub: `id-of-${name}`, email: `${name}@example.com`, email_verified: true, groups },
  ...more,
});
