import type { Session } from "../../api/sessions.js";
import type { Execution, ExecutionSummary } from "../../client/index.js";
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
  latest?: ExecutionSummary;
  /** The message may have gone to a fork. */
  onSent(sessionId: string): void;
}

interface Destination {
  sessionId: string;
  steeredId?: string;
}

interface FollowUp extends RunOptions {
  message: string;
  /** Set only once the person has changed it. */
  mode?: Session["mode"];
  worktree: boolean;
  /** Where the draft with this key went. After a lost reply it goes there again, whatever is open by then. */
  sent?: { idempotencyKey: string } & Destination;
}

function choosePlaceholder(active: ExecutionSummary | undefined): string {
  if (!active) return "Send the next message";
  return active.phase === "WAITING_FOR_APPROVAL" ? "Steer it; this approves nothing" : "Steer it at its next step";
}

/** Steers the open execution, or starts the session's next one. */
export function Composer({ session, active, latest, onSent }: Props) {
  const { client, me } = useAccount();
  const draft = useFormDraft<FollowUp>(`follow-up.${session.id}`, {
    message: "",
    model: "",
    preset: "",
    worktree: false,
  });
  const { fields, idempotencyKey, change } = draft;
  const { message, mode, worktree, sent } = fields;
  const { mutate, isBusy, error } = useMutation();

  async function chooseDestination(): Promise<Destination> {
    if (sent?.idempotencyKey === idempotencyKey) return sent;
    if (active || !worktree || !latest) return { sessionId: session.id, steeredId: active?.id };
    return { sessionId: (await client.executions.fork(latest.id, { worktree })).session_id };
  }
  async function deliver({ sessionId, steeredId }: Destination): Promise<Execution> {
    draft.annotate({ sent: { idempotencyKey, sessionId, steeredId } });
    const request = { session_id: sessionId, message, mode, ...toRequestOptions(fields) };
    if (!steeredId) return client.executions.create(request, { idempotencyKey });
    // It may have ended while the message was being written.
    return client.executions.steer(steeredId, message, { idempotencyKey }).catch((cause: unknown) => {
      if (toFailure(cause).code !== "execution_ended") throw cause;
      return deliver({ sessionId });
    });
  }
  async function send(): Promise<void> {
    const { session_id } = await deliver(await chooseDestination());
    draft.clear();
    onSent(session_id);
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
              {worktree && " · new worktree"}
            </summary>
            <RunOptionFields options={fields} defaults={session} onChange={change} />
            {session.in_place && me.operator && (
              <Checkbox
                label="Go on in a new worktree, without uncommitted changes"
                checked={worktree}
                onChange={() => change({ worktree: !worktree })}
              />
            )}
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
