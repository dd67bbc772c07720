import { useState } from "preact/hooks";
import type { ExecutionSummary } from "../../client/index.js";
import { failureOf } from "../../domain/errors.js";
import { useAccount } from "../access/account.js";
import { Icon } from "../controls/icon.js";
import { Problem } from "../controls/problem.js";
import { useAct } from "../load.js";
import { useSubmit } from "../runs/submission.js";
import { readStored, store } from "../stored.js";
import { forkOf } from "./fork.js";

interface Props {
  sessionId: string;
  /** The execution that is open, if one is. */
  active?: ExecutionSummary;
  isFirst: boolean;
  onSent(): void;
}

function hintOf(active: ExecutionSummary | undefined): string {
  if (!active) return "Send the next message";
  return active.phase === "WAITING_FOR_APPROVAL" ? "Steer it; this approves nothing" : "Steer it at its next step";
}

/** Steers the open execution, or starts the session's next one. */
export function Composer({ sessionId, active, isFirst, onSent }: Props) {
  const { client } = useAccount();
  const draftName = `draft.${sessionId}`;
  const [draft, setDraft] = useState(() => readStored("sessionStorage", draftName) ?? "");
  const { act, isBusy, error } = useAct();
  const submit = useSubmit();

  function write(text: string): void {
    setDraft(text);
    store("sessionStorage", draftName, text || undefined);
  }
  async function send(): Promise<void> {
    const model = (isFirst && forkOf(sessionId)?.model) || undefined;
    const start = () => submit({ session_id: sessionId, message: draft, model });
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
