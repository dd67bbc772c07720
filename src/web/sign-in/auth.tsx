import type { ComponentChildren } from "preact";
import { useMemo, useRef, useState } from "preact/hooks";
import { createClient } from "../../client/index.js";
import { type Failure, toFailure } from "../../domain/errors.js";
import { AccountContext } from "../account.js";
import { useQuery } from "../api-hooks.js";
import { useEventListener } from "../use-event-listener.js";
import { SignInForm } from "./form.js";
import { announceSignOut, clearToken, followSignOut, loadToken, saveToken, takeTokenFromUrl } from "./saved-token.js";
import { endSignIn, finishSignIn, PAGE_URL } from "./single-sign-on.js";

const REFUSED: Failure = {
  code: "unauthorized",
  message: "That token is not valid here, has expired or was revoked. Sign in again, or ask an admin for a new one.",
};

interface Credentials {
  token?: string;
  onThisDevice?: boolean;
  refusal?: Failure;
}

/** From the address, or else from the browser's storage. */
export async function findCredentials(): Promise<Credentials> {
  followSignOut();
  const linked = takeTokenFromUrl();
  try {
    const signedIn = await finishSignIn();
    // It expires, so it may outlive the tab: a link from a chat message opens a new one.
    if (signedIn) saveToken(signedIn, true);
    return { token: linked ?? signedIn ?? loadToken() };
  } catch (error) {
    return { refusal: toFailure(error) };
  }
}

/** Shows its children once a token has been accepted, and asks for one until then. */
export function AuthProvider({ initial, children }: { initial: Credentials; children: ComponentChildren }) {
  const [credentials, setCredentials] = useState(initial);
  const latest = useRef(credentials);
  latest.current = credentials;

  // A link that is opened in a tab which already shows the page does not load it again.
  useEventListener(window, "hashchange", () => {
    const token = takeTokenFromUrl();
    if (token !== undefined) setCredentials({ token });
  });

  function forget(): void {
    if (credentials.token) endSignIn(credentials.token);
    setCredentials({});
  }
  useEventListener(window, "storage", () => followSignOut() && forget());
  // A page that comes back from the browser's history has heard no event meanwhile.
  useEventListener(window, "pageshow", () => followSignOut() && forget());

  const { value, error } = useQuery(async () => {
    const { token, onThisDevice = false } = credentials;
    if (token === undefined) return undefined;
    const refuse = (): undefined => {
      clearToken(token);
      setCredentials((current) => (current === credentials ? { refusal: REFUSED } : current));
    };
    const signOut = (): void => {
      announceSignOut();
      followSignOut();
      forget();
    };
    try {
      const client = createPageClient(token, refuse);
      const me = await client.me();
      // A sign-out that came meanwhile must not be undone.
      if (latest.current === credentials) saveToken(token, onThisDevice);
      return { attempt: credentials, client, me, token, signOut };
    } catch (cause) {
      if (toFailure(cause).code === "unauthorized") return refuse();
      throw cause;
    }
  }, [credentials]);
  const account = useMemo(() => (value?.attempt === credentials ? value : undefined), [value?.attempt, credentials]);

  if (account) return <AccountContext.Provider value={account}>{children}</AccountContext.Provider>;
  const isFirstTry = credentials.token !== undefined && credentials.onThisDevice === undefined && !error;
  return isFirstTry ? null : <SignInForm error={credentials.refusal ?? error} onToken={setCredentials} />;
}

function createPageClient(token: string, onRefused: () => void) {
  return createClient({
    url: PAGE_URL,
    token,
    timeoutMs: 60_000,
    async fetch(address, request) {
      const response = await fetch(address, request);
      if (response.status === 401) onRefused();
      return response;
    },
  });
}
