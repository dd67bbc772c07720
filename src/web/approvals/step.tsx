import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Approval, Decision } from "../../client/index.js";
import { findShellCommand } from "../../client/narration.js";
import { isJsonObject, type JsonObject } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { visible } from "../../domain/visible.js";
import { Problem } from "../controls/problem.js";
import { Exact } from "../text/shown.js";
import type { Choice } from "./choices.js";

interface Props {
  approval: Approval;
  choice: Choice;
  isReady: boolean;
  /** The fields stay when the approval closes, so that what is still being typed goes nowhere else. */
  isClosed: boolean;
  onConfirm(input: KeyboardEvent | MouseEvent, decision: Omit<Decision, "binding">): void;
  onBack(): void;
}

function argsOf(approval: Approval, draft: string): JsonObject | undefined {
  if (findShellCommand(approval) !== undefined) return draft.trim() ? { ...approval.args, command: draft } : undefined;
  try {
    const args: unknown = JSON.parse(draft);
    return isJsonObject(args) ? args : undefined;
  } catch {
    return undefined;
  }
}

/** The second step of a choice: the edit, the reason, or what a lasting choice will allow. */
export function Step({ approval, choice, isReady, isClosed, onConfirm, onBack }: Props) {
  const command = findShellCommand(approval);
  const [draft, setDraft] = useState(() => command ?? JSON.stringify(approval.args, null, 2));
  const [comment, setComment] = useState("");
  const step = useRef<HTMLFieldSetElement>(null);
  useLayoutEffect(() => {
    step.current?.scrollIntoView({ block: "nearest" });
    (step.current?.querySelector<HTMLElement>("textarea, input") ?? step.current)?.focus();
  }, []);

  const isEdit = choice.name === "edit";
  const args = isEdit ? argsOf(approval, draft) : undefined;
  const isFaulty = isEdit && !args;
  function confirm(input: KeyboardEvent | MouseEvent): void {
    input.preventDefault();
    if (!isFaulty && !isClosed) onConfirm(input, { ...choice.decision, args, comment: comment.trim() || undefined });
  }
  function onKeyDown(event: KeyboardEvent): void {
    if (event.isComposing) return;
    if (event.key === "Escape") onBack();
    const isSubmit =
      event.target instanceof HTMLInputElement || event.target === step.current || event.ctrlKey || event.metaKey;
    if (event.key === "Enter" && isSubmit) confirm(event);
  }

  return (
    <fieldset
      class="step form"
      ref={step}
      tabIndex={-1}
      aria-label={choice.step?.warning ?? choice.label}
      onKeyDown={onKeyDown}
    >
      {choice.step?.warning && <p>{choice.step.warning}</p>}
      {choice.step?.rule && <Exact text={choice.step.rule} />}
      {isEdit && (
        <label class="field">
          {command === undefined ? "Arguments, as JSON" : "Command"}
          <textarea
            class="exact"
            rows={Math.min(12, draft.split("\n").length + 1)}
            value={draft}
            spellcheck={false}
            autocapitalize="off"
            autocorrect="off"
            onInput={(event) => setDraft(event.currentTarget.value)}
          />
        </label>
      )}
      {isEdit && visible(draft) !== draft && (
        <div class="field">
          It holds characters that the box cannot show. This is what will run:
          <Exact text={draft} />
        </div>
      )}
      {isFaulty && <Problem error={{ message: command === undefined ? "Write a JSON object." : "Write a command." }} />}
      {(isEdit || choice.name === "reject") && (
        <label class="field">
          {isEdit ? "Note for the agent (optional)" : "Reason, which the agent reads (optional)"}
          <input
            value={comment}
            maxLength={LIMITS.executions.commentChars}
            onInput={(event) => setComment(event.currentTarget.value)}
          />
        </label>
      )}
      <div class="buttons">
        <button
          type="button"
          class={`button ${choice.name === "reject" ? "danger" : "primary"}`}
          aria-disabled={!isReady || isFaulty || isClosed}
          onClick={confirm}
        >
          {choice.step?.confirm}
          <kbd data-key={isEdit ? "Ctrl ↵" : "↵"} />
        </button>
        <button type="button" class="button" onClick={onBack}>
          Back
          <kbd data-key="Esc" />
        </button>
      </div>
    </fieldset>
  );
}
