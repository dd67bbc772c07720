import { useState } from "preact/hooks";
import type { Execution, ExecutionSummary } from "../../client/index.js";
import { failureOf } from "../../domain/errors.js";
import { useAccount } from "../access/account.js";
import { Icon } from "../controls/icon.js";
import { Problem } from "../controls/problem.js";
import { useAct, useLoad } from "../load.js";
import { useSubmit } from "../runs/submission.js";
import { readStored, store } from "../stored.js";

interface Props {
  sessionId: string;
  /** The execution that is open, if one is. */
  active?: ExecutionSummary;
  /** The execution whose mode the next one keeps: the session's latest, or the one that was forked. */
  previousId?: string;
  onSent(): void;
}

function hintOf(active: ExecutionSummary | undefined): string {
  if (!active) return "Send the next message";
  return active.phase === "WAITING_FOR_APPROVAL" ? "Steer it; this approves nothing" : "Steer it at its next step";
}

/** Steers the open execution, or starts the session's next one. */
export function Composer({ sessionId, active, previousId, onSent }: Props) {
  const { client } = useAccount();
  const draftName = `draft.${sessionId}`;
  const [draft, setDraft] = useState(() => readStored("sessionStorage", draftName) ?? "");
  const { act, isBusy, error } = useAct();
  const submit = useSubmit();
  const kept = useLoad(
    async () => (previousId ? (await client.executions.get(previousId)).mode : undefined),
    [previousId],
  );
  // Sent only once the person has changed it.
  const [mode, setMode] = useState<Execution["mode"]>();

  function write(text: string): void {
    setDraft(text);
    store("sessionStorage", draftName, text || undefined);
  }
  async function send(): Promise<void> {
    const start = () => submit({ session_id: sessionId, message: draft, mode }).then(() => setMode(undefined));
    if (!active) await start();
    else {
      // It may have ended while the message was being written.
      await client.executions.steer(active.id, draft).catch((cause: unknown) => {
        if (failureOf(cause).code !== "execution_ended") throw cause;
        return start();
      });
    }
    write("");
    onSent();
  }
  function onSend(event: Event): void {
    event.preventDefault();
    if (draft.trim()) void act(send);
  }
  function onKeyDown(event: KeyboardEvent): void {
    // A phone's keyboard has no Shift+Enter, so there Enter starts a line and the button sends.
    const sends = event.key === "Enter" && !event.shiftKey && !event.isComposing;
    if (sends && !matchMedia("(pointer: coarse)").matches) onSend(event);
  }

  return (
    <form class="composer" onSubmit={onSend}>
      <Problem error={error} />
      {!active && (
        <label class="check">
          <input
            type="checkbox"
            checked={(mode ?? kept.value) === "plan"}
            onChange={(event) => setMode(event.currentTarget.checked ? "plan" : "work")}
          />
          Only plan: read, and change nothing
        </label>
      )}
      <div class="box">
        <textarea
          aria-label="Message"
          placeholder={hintOf(active)}
          rows={Math.min(6, draft.split("\n").length)}
          value={draft}
          readOnly={isBusy}
          onInput={(event) => write(event.currentTarget.value)}
          onKeyDown={onKeyDown}
        />
        <button type="submit" class="button primary small" aria-label="Send" aria-disabled={isBusy || !draft.trim()}>
          <Icon name="up" />
        </button>
      </div>
    </form>
  );
}
