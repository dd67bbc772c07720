import { useRef } from "preact/hooks";
import type { Execution, ExecutionSummary, PlanDecision } from "../../client/index.js";
import { describePlan } from "../../client/narration.js";
import { useAccount } from "../account.js";
import { useMutation, useQuery } from "../api-hooks.js";
import { useInputGuard } from "../approvals/use-input-guard.js";
import { Button, isSendKey } from "../components/controls.js";
import { ErrorMessage } from "../components/status.js";
import { clearDrafts, useDraft } from "../drafts.js";
import type { Transcript } from "./transcript.js";

interface Props {
  /** The last one on show, if it has completed. The panel must be keyed by its id. */
  completed: ExecutionSummary;
  isLatest: boolean;
  mayDecide: boolean;
  transcript: Transcript;
  onDecided(): void;
}

/** Stands under a plan, which is the last thing in the transcript. */
export function PlanPanel({ completed, isLatest, mayDecide, transcript, onDecided }: Props) {
  const { client } = useAccount();
  const { value: execution } = useQuery(() => client.executions.get(completed.id), [isLatest]);
  // Nobody is asked about a plan that the transcript has yet to reach.
  if (!execution?.plan || transcript.lastEventId(execution.id) < execution.last_event_id) return null;
  const { plan } = execution;
  return (
    <section class="dock" aria-label="Plan">
      {plan.state === "open" && isLatest && mayDecide ? (
        <PlanChoices execution={execution} binding={plan.binding} onDecided={onDecided} />
      ) : (
        <p class="muted">{describePlan(plan)}.</p>
      )}
    </section>
  );
}

function PlanChoices({ execution, binding, onDecided }: { execution: Execution; binding: string; onDecided(): void }) {
  const { client } = useAccount();
  const prefix = `plan.${execution.id}.`;
  const [step, setStep] = useDraft(`${prefix}step`);
  const [text, setText] = useDraft(`${prefix}text`, execution.result ?? "");
  const [comment, setComment] = useDraft(`${prefix}comment`);
  const { mutate, isBusy, error } = useMutation();
  const buttons = useRef<HTMLDivElement>(null);
  const guard = useInputGuard(buttons, step);

  function decide(input: KeyboardEvent | MouseEvent, decision: Omit<PlanDecision, "binding">): void {
    input.preventDefault();
    if (!guard.accepts(input)) return;
    // The same decision again starts nothing more, so after a lost reply it is safe to press again.
    void mutate(async () => {
      await client.executions.decidePlan(execution.id, { ...decision, binding });
      clearDrafts(prefix);
      onDecided();
    });
  }
  const [label, decision] = describeStep(step, text, comment);

  return (
    <div class="card card-foot plan">
      {!step && <h2>Carry out this plan?</h2>}
      {step === "edit" && (
        <label class="field">
          Your plan
          <textarea ref={focus} rows={10} value={text} onInput={(event) => setText(event.currentTarget.value)} />
        </label>
      )}
      {step === "send_back" && (
        <label class="field">
          What should change?
          <textarea
            ref={focus}
            rows={2}
            value={comment}
            onInput={(event) => setComment(event.currentTarget.value)}
            onKeyDown={(event) => isSendKey(event) && decide(event, decision)}
          />
        </label>
      )}
      <div class="buttons" ref={buttons}>
        <Button
          label={label}
          look="primary"
          aria-disabled={isBusy || !guard.isArmed}
          onClick={(event) => decide(event, decision)}
        />
        {!step && <Button label="Edit" onClick={() => setStep("edit")} />}
        {!step && <Button label="Send back" onClick={() => setStep("send_back")} />}
        {step && <Button label="Back" onClick={() => setStep(undefined)} />}
      </div>
      <ErrorMessage error={error} />
    </div>
  );
}

function describeStep(step: string, text: string, comment: string): [string, Omit<PlanDecision, "binding">] {
  if (step === "edit") return ["Approve the edit and start", { action: "approve", text }];
  if (step === "send_back") return ["Send it back", { action: "send_back", comment }];
  return ["Approve and start", { action: "approve" }];
}

const focus = (field: HTMLTextAreaElement | null): void => field?.focus();
