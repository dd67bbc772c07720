import type { ComponentChildren } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { createClient } from "../../client/index.js";
import { type Failure, failureOf } from "../../domain/errors.js";
import { useLoad } from "../load.js";
import { type Account, AccountContext } from "./account.js";
import { SignIn } from "./sign-in.js";
import { forgetToken, keepToken, storedToken, takeTokenFromAddress } from "./token.js";

const REFUSED: Failure = {
  code: "unauthorized",
  message: "That token is not valid here, or has been revoked. Copy it again, or ask an admin for a new one.",
};

interface Attempt {
  token?: string;
  onThisDevice?: boolean;
  refusal?: Failure;
}

/** Shows its children once a token has been accepted, and asks for one until then. */
export function Gate({ linkedToken, children }: { linkedToken?: string; children: ComponentChildren }) {
  const [attempt, setAttempt] = useState<Attempt>({ token: linkedToken ?? storedToken() });

  useEffect(() => {
    // A link that is opened in a tab which already shows the page does not load it again.
    const takeLink = (): void => {
      const token = takeTokenFromAddress();
      if (token !== undefined) setAttempt({ token });
    };
    addEventListener("hashchange", takeLink);
    return () => removeEventListener("hashchange", takeLink);
  }, []);

  const { value, error } = useLoad(async () => {
    const { token, onThisDevice = false } = attempt;
    if (token === undefined) return undefined;
    const leave = (refusal?: Failure): undefined => {
      forgetToken(token);
      setAttempt((current) => (current === attempt ? { refusal } : current));
    };
    try {
      const client = clientOf(token, () => leave(REFUSED));
      const me = await client.me();
      keepToken(token, onThisDevice);
      return { attempt, client, me, signOut: () => leave() };
    } catch (cause) {
      if (failureOf(cause).code === "unauthorized") return leave(REFUSED);
      throw cause;
    }
  }, [attempt]);
  const account = useMemo<Account | undefined>(
    () => (value?.attempt === attempt ? value : undefined),
    [value?.attempt, attempt],
  );

  if (account) return <AccountContext.Provider value={account}>{children}</AccountContext.Provider>;
  const isFirstTry = attempt.token !== undefined && attempt.onThisDevice === undefined && !error;
  return isFirstTry ? null : <SignIn error={attempt.refusal ?? error} onToken={setAttempt} />;
}

function clientOf(token: string, onRefused: () => void) {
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
