import type { Session } from "../../api/sessions.js";
import type { ExecutionSummary } from "../../client/index.js";
import { toFailure } from "../../domain/errors.js";
import { visibleLine } from "../../domain/visible.js";
import { useAccount } from "../account.js";
import { useMutation } from "../api-hooks.js";
import { Button, Checkbox, isSendKey } from "../components/controls.js";
import { ErrorMessage } from "../components/status.js";
import { useFormDraft } from "../form-draft.js";
import { PLAN_LABEL, RunOptionFields, type RunOptions, toRequestOptions } from "../run-options.js";

interface Props {
  session: Session;
  /** The execution that is open, if one is. */
  active?: ExecutionSummary;
  onSent(): void;
}

interface FollowUp extends RunOptions {
  message: string;
  /** Set only once the person has changed it. */
  mode?: Session["mode"];
  /** Where the draft with this key went. After a lost reply it goes there again, whatever is open by then. */
  sent?: { idempotencyKey: string; steeredId?: string };
}

function choosePlaceholder(active: ExecutionSummary | undefined): string {
  if (!active) return "Send the next message";
  return active.phase === "WAITING_FOR_APPROVAL" ? "Steer it; this approves nothing" : "Steer it at its next step";
}

/** Steers the open execution, or starts the session's next one. */
export function Composer({ session, active, onSent }: Props) {
  const { client } = useAccount();
  const draft = useFormDraft<FollowUp>(`follow-up.${session.id}`, { message: "", model: "", preset: "" });
  const { fields, idempotencyKey, change } = draft;
  const { message, mode, sent } = fields;
  const { mutate, isBusy, error } = useMutation();

  async function deliver(steeredId: string | undefined): Promise<unknown> {
    draft.annotate({ sent: { idempotencyKey, steeredId } });
    const request = { session_id: session.id, message, mode, ...toRequestOptions(fields) };
    if (!steeredId) return client.executions.create(request, { idempotencyKey });
    // It may have ended while the message was being written.
    return client.executions.steer(steeredId, message, { idempotencyKey }).catch((cause: unknown) => {
      if (toFailure(cause).code !== "execution_ended") throw cause;
      return deliver(undefined);
    });
  }
  async function send(): Promise<void> {
    await deliver(sent?.idempotencyKey === idempotencyKey ? sent.steeredId : active?.id);
    draft.clear();
    onSent();
  }
  function onSend(event: Event): void {
    event.preventDefault();
    if (message.trim()) void mutate(send);
  }

  return (
    <form class="composer" onSubmit={onSend}>
      <ErrorMessage error={error} />
      {!active && (
        <div class="options">
          <Checkbox
            label={PLAN_LABEL}
            checked={(mode ?? session.mode) === "plan"}
            onChange={(event) => change({ mode: event.currentTarget.checked ? "plan" : "work" })}
          />
          <details>
            <summary class="clip">
              {visibleLine(fields.model.trim() || (session.model ?? "Default model"))}
              {session.preset && ` · ${fields.preset || session.preset}`}
            </summary>
            <RunOptionFields options={fields} defaults={session} onChange={change} />
          </details>
        </div>
      )}
      <div class="box">
        <textarea
          aria-label="Message"
          placeholder={choosePlaceholder(active)}
          rows={Math.min(6, message.split("\n").length)}
          value={message}
          readOnly={isBusy}
          onInput={(event) => change({ message: event.currentTarget.value })}
          onKeyDown={(event) => isSendKey(event) && onSend(event)}
        />
        <Button
          type="submit"
          look="primary small"
          icon="up"
          aria-label="Send"
          aria-disabled={isBusy || !message.trim()}
        />
      </div>
    </form>
  );
}
