import { useState } from "preact/hooks";
import { useAccount } from "../account.js";
import { useMutation } from "../api-hooks.js";
import { Button } from "../components/controls.js";
import { ErrorMessage } from "../components/status.js";
import { PAGE_URL } from "./single-sign-on.js";

/** Lends a sign-in to the command line. It makes no new token, so nothing outlasts the sign-in. */
export function CopyForTerminal() {
  const { me, token } = useAccount();
  const [isCopied, setCopied] = useState(false);
  const { error, mutate } = useMutation();
  if (!me.expires_at) return null;
  async function copy(): Promise<void> {
    await navigator.clipboard.writeText(
      `export HOLDFAST_URL='${PAGE_URL.replaceAll("'", "%27")}' HOLDFAST_TOKEN=${token}`,
    );
    setCopied(true);
  }
  const until = new Date(me.expires_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  return (
    <>
      <Button label="Copy for the terminal" onClick={() => mutate(copy)} />
      <ErrorMessage error={error} />
      {isCopied && (
        <p class="muted" role="status">
          Paste it into a shell. It works until {until}, or until you sign out.
        </p>
      )}
    </>
  );
}
