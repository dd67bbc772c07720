import { useState } from "preact/hooks";
import type { Execution, ExecutionSummary } from "../../client/index.js";
import { toFailure } from "../../domain/errors.js";
import { useAccount } from "../account.js";
import { useMutation, useQuery, useSubmit } from "../api-hooks.js";
import { Button, Checkbox } from "../components/controls.js";
import { ErrorMessage } from "../components/status.js";
import { readStorage, writeStorage } from "../storage.js";

interface Props {
  sessionId: string;
  /** The execution that is open, if one is. */
  active?: ExecutionSummary;
  /** The execution whose mode the next one keeps: the session's latest, or the one that was forked. */
  previousId?: string;
  onSent(): void;
}

function choosePlaceholder(active: ExecutionSummary | undefined): string {
  if (!active) return "Send the next message";
  return active.phase === "WAITING_FOR_APPROVAL" ? "Steer it; this approves nothing" : "Steer it at its next step";
}

/** Steers the open execution, or starts the session's next one. */
export function Composer({ sessionId, active, previousId, onSent }: Props) {
  const { client } = useAccount();
  const draftName = `draft.${sessionId}`;
  const [draft, setDraft] = useState(() => readStorage("sessionStorage", draftName) ?? "");
  const { mutate, isBusy, error } = useMutation();
  const submit = useSubmit();
  const previous = useQuery(async () => (previousId ? client.executions.get(previousId) : undefined), [previousId]);
  // Sent only once the person has changed it.
  const [mode, setMode] = useState<Execution["mode"]>();

  function write(text: string): void {
    setDraft(text);
    writeStorage("sessionStorage", draftName, text || undefined);
  }
  async function send(): Promise<void> {
    const start = () => submit({ session_id: sessionId, message: draft, mode }).then(() => setMode(undefined));
    if (!active) await start();
    else {
      // It may have ended while the message was being written.
      await client.executions.steer(active.id, draft).catch((cause: unknown) => {
        if (toFailure(cause).code !== "execution_ended") throw cause;
        return start();
      });
    }
    write("");
    onSent();
  }
  function onSend(event: Event): void {
    event.preventDefault();
    if (draft.trim()) void mutate(send);
  }
  function onKeyDown(event: KeyboardEvent): void {
    // A phone's keyboard has no Shift+Enter, so there Enter starts a line and the button sends.
    const sends = event.key === "Enter" && !event.shiftKey && !event.isComposing;
    if (sends && !matchMedia("(pointer: coarse)").matches) onSend(event);
  }

  return (
    <form class="composer" onSubmit={onSend}>
      <ErrorMessage error={error} />
      {!active && (
        <Checkbox
          label="Only plan: read, and change nothing"
          checked={(mode ?? previous.value?.mode) === "plan"}
          onChange={(event) => setMode(event.currentTarget.checked ? "plan" : "work")}
        />
      )}
      <div class="box">
        <textarea
          aria-label="Message"
          placeholder={choosePlaceholder(active)}
          rows={Math.min(6, draft.split("\n").length)}
          value={draft}
          readOnly={isBusy}
          onInput={(event) => write(event.currentTarget.value)}
          onKeyDown={onKeyDown}
        />
        <Button
          type="submit"
          look="primary small"
          icon="up"
          aria-label="Send"
          aria-disabled={isBusy || !draft.trim()}
        />
      </div>
    </form>
  );
}
