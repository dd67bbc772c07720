import type { Session } from "../../api/sessions.js";
import type { Execution, ExecutionSummary } from "../../client/index.js";
import { toFailure } from "../../domain/errors.js";
import { visibleLine } from "../../domain/visible.js";
import { useAccount } from "../account.js";
import { useMutation } from "../api-hooks.js";
import { Button, Checkbox, isSendKey } from "../components/controls.js";
import { ErrorMessage } from "../components/status.js";
import { createKey, useFormDraft } from "../form-draft.js";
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
  /** Set only where it differs from the session's. */
  mode?: Session["mode"];
  /** Set to go on in a new worktree. A message that is refused and rewritten goes to the same fork. */
  forkKey?: string;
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
  });
  const { fields, idempotencyKey, change } = draft;
  const { message, mode, model, preset, forkKey, sent } = fields;
  // A run may begin while the person is choosing. Steering it would drop the choices, so the message waits for its end.
  const steered = mode || model || preset || forkKey ? undefined : active;
  const { mutate, isBusy, error } = useMutation();

  async function chooseDestination(): Promise<Destination> {
    if (sent?.idempotencyKey === idempotencyKey) return sent;
    if (!forkKey || !latest) return { sessionId: session.id, steeredId: steered?.id };
    const fork = await client.executions.fork(latest.id, { worktree: true, idempotencyKey: forkKey });
    return { sessionId: fork.session_id };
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
  const chooseMode = (mode: Session["mode"]) => change({ mode: mode === session.mode ? undefined : mode });
  function onSend(event: Event): void {
    event.preventDefault();
    if (message.trim()) void mutate(send);
  }

  return (
    <form class="composer" onSubmit={onSend}>
      <ErrorMessage error={error} />
      {!steered && (
        <div class="options">
          <Checkbox
            label={PLAN_LABEL}
            checked={(mode ?? session.mode) === "plan"}
            onChange={({ currentTarget }) => chooseMode(currentTarget.checked ? "plan" : "work")}
          />
          <details>
            <summary class="clip">
              {visibleLine(model.trim() || (session.model ?? "Default model"))}
              {session.preset && ` · ${preset || session.preset}`}
              {forkKey && " · new worktree"}
            </summary>
            <RunOptionFields options={fields} defaults={session} onChange={change} />
            {session.in_place && me.operator && (
              <Checkbox
                label="Go on in a new worktree, without uncommitted changes"
                checked={forkKey !== undefined}
                onChange={() => change({ forkKey: forkKey ? undefined : createKey() })}
              />
            )}
          </details>
        </div>
      )}
      {active && !steered && (
        <p class="muted">A run is open. These choices are for a new one, which can start only after it.</p>
      )}
      <div class="box">
        <textarea
          aria-label="Message"
          placeholder={choosePlaceholder(steered)}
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
