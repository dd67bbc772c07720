import { useState } from "preact/hooks";
import type { Failure } from "../../domain/errors.js";
import { useMutation, useQuery } from "../api-hooks.js";
import { Button, Checkbox, TextField } from "../components/controls.js";
import { ErrorMessage } from "../components/status.js";
import { readSignInMethods, startSignIn } from "./single-sign-on.js";

interface SignInFormProps {
  error?: Failure;
  onToken(entered: { token: string; onThisDevice: boolean }): void;
}

export function SignInForm({ error, onToken }: SignInFormProps) {
  const [token, setToken] = useState("");
  const [onThisDevice, setOnThisDevice] = useState(false);
  const methods = useQuery(readSignInMethods, []);
  const start = useMutation();
  function onSubmit(event: Event): void {
    event.preventDefault();
    onToken({ token: token.trim(), onThisDevice });
  }
  if (!methods.value && !methods.error) return null;
  const provider = methods.value?.sso;
  return (
    <main class="sign-in">
      <form class="panel form" onSubmit={onSubmit}>
        <img src="icon.svg" alt="" width="40" height="40" />
        <h1>Sign in to Holdfast</h1>
        <ErrorMessage error={start.error ?? error} />
        {provider && (
          <Button label={`Continue with ${provider}`} look="primary" onClick={() => start.mutate(startSignIn)} />
        )}
        <p class="muted">
          {!provider && (
            <>
              <code>holdfast up</code> prints a link that signs you in.{" "}
            </>
          )}
          Or paste a token from <code>holdfast tokens create</code>.
        </p>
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
        <Button label="Sign in" look={provider ? "" : "primary"} type="submit" />
      </form>
    </main>
  );
}
