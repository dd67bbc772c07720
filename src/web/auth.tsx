import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import { createClient } from "../client/index.js";
import { type Failure, toFailure } from "../domain/errors.js";
import { AccountContext } from "./account.js";
import { useQuery } from "./api-hooks.js";
import { Button, Checkbox, TextField } from "./components/controls.js";
import { ErrorMessage } from "./components/status.js";
import { readStorage, writeStorage } from "./storage.js";
import { useEventListener } from "./use-event-listener.js";

const REFUSED: Failure = {
  code: "unauthorized",
  message: "That token is not valid here, or has been revoked. Copy it again, or ask an admin for a new one.",
};

interface Credentials {
  token?: string;
  onThisDevice?: boolean;
  refusal?: Failure;
}

/** Shows its children once a token has been accepted, and asks for one until then. */
export function AuthProvider({ linkedToken, children }: { linkedToken?: string; children: ComponentChildren }) {
  const [credentials, setCredentials] = useState<Credentials>({ token: linkedToken ?? loadToken() });

  // A link that is opened in a tab which already shows the page does not load it again.
  useEventListener(window, "hashchange", () => {
    const token = takeTokenFromUrl();
    if (token !== undefined) setCredentials({ token });
  });

  const { value, error } = useQuery(async () => {
    const { token, onThisDevice = false } = credentials;
    if (token === undefined) return undefined;
    const leave = (refusal?: Failure): undefined => {
      clearToken(token);
      setCredentials((current) => (current === credentials ? { refusal } : current));
    };
    try {
      const client = createPageClient(token, () => leave(REFUSED));
      const me = await client.me();
      saveToken(token, onThisDevice);
      return { attempt: credentials, client, me, signOut: () => leave() };
    } catch (cause) {
      if (toFailure(cause).code === "unauthorized") return leave(REFUSED);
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
    url: new URL(".", location.href).href,
    token,
    timeoutMs: 60_000,
    async fetch(address, request) {
      const response = await fetch(address, request);
      if (response.status === 401) onRefused();
      return response;
    },
  });
}

function SignInForm({ error, onToken }: { error?: Failure; onToken(entered: Credentials): void }) {
  const [token, setToken] = useState("");
  const [onThisDevice, setOnThisDevice] = useState(false);
  function onSubmit(event: Event): void {
    event.preventDefault();
    onToken({ token: token.trim(), onThisDevice });
  }
  return (
    <main class="sign-in">
      <form class="panel form" onSubmit={onSubmit}>
        <img src="icon.svg" alt="" width="40" height="40" />
        <div>
          <h1>Sign in to Holdfast</h1>
          <p class="muted">
            <code>holdfast up</code> prints a link that signs you in. Or paste a token from{" "}
            <code>holdfast tokens create</code>.
          </p>
        </div>
        <TextField
          label="Token"
          type="password"
          autocomplete="current-password"
          required
          value={token}
          onInput={(event) => setToken(event.currentTarget.value)}
        />
        <Checkbox
          label="Stay signed in on this device"
          checked={onThisDevice}
          onChange={() => setOnThisDevice(!onThisDevice)}
        />
        <ErrorMessage error={error} />
        <Button label="Sign in" look="primary" type="submit" />
      </form>
    </main>
  );
}

/** Takes `#token=…` out of the address, so that it is not copied, bookmarked or seen on a shared screen. */
export function takeTokenFromUrl(): string | undefined {
  const token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  if (token === null) return undefined;
  history.replaceState(null, "", location.pathname + location.search);
  return token;
}

const loadToken = (): string | undefined =>
  readStorage("sessionStorage", "token") ?? readStorage("localStorage", "token");

/** A token outlives its tab only by request: whatever next listens on this address could read it. */
function saveToken(token: string, onThisDevice: boolean): void {
  writeStorage("sessionStorage", "token", token);
  if (onThisDevice) writeStorage("localStorage", "token", token);
}

function clearToken(token: string): void {
  for (const area of ["sessionStorage", "localStorage"] as const)
    if (readStorage(area, "token") === token) writeStorage(area, "token", undefined);
}
