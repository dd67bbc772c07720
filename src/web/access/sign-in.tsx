import { useState } from "preact/hooks";
import type { Failure } from "../../domain/errors.js";
import { Problem } from "../controls/problem.js";

interface Props {
  error?: Failure;
  onToken(entered: { token: string; onThisDevice: boolean }): void;
}

export function SignIn({ error, onToken }: Props) {
  const [token, setToken] = useState("");
  const [onThisDevice, setOnThisDevice] = useState(false);
  return (
    <main class="sign-in">
      <form
        class="panel form"
        onSubmit={(event) => {
          event.preventDefault();
          onToken({ token: token.trim(), onThisDevice });
        }}
      >
        <img src="icon.svg" alt="" width="40" height="40" />
        <div>
          <h1>Sign in to Holdfast</h1>
          <p class="muted">
            <code>holdfast up</code> prints a link that signs you in. Or paste a token from{" "}
            <code>holdfast tokens create</code>.
          </p>
        </div>
        <label class="field">
          Token
          <input
            type="password"
            autocomplete="current-password"
            required
            value={token}
            onInput={(event) => setToken(event.currentTarget.value)}
          />
        </label>
        <label class="check">
          <input type="checkbox" checked={onThisDevice} onChange={() => setOnThisDevice(!onThisDevice)} />
          Stay signed in on this device
        </label>
        <Problem error={error} />
        <button type="submit" class="button primary">
          Sign in
        </button>
      </form>
    </main>
  );
}
