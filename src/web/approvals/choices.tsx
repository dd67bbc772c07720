import { useLayoutEffect, useRef } from "preact/hooks";
import type { Identity } from "../../api/access.js";
import type { Approval, Decision } from "../../client/index.js";
import { findShellCommand } from "../../client/narration.js";
import { isJsonObject, type JsonObject, tryParseJson } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { visible } from "../../domain/visible.js";
import { isMe } from "../account.js";
import { Button, TextField } from "../components/controls.js";
import { ErrorMessage } from "../components/status.js";
import { ExactText, Prose } from "../components/text.js";
import { useDraft } from "../drafts.js";
import { draftPrefix } from "./use-decision.js";

export interface Choice {
  label: string;
  /** Also tells the choices of one approval apart. */
  key: string;
  look: "primary" | "plain" | "reject" | "quiet";
  decision: Omit<Decision, "binding">;
  /** A choice that needs words, or that reaches past this one call, takes a second step. */
  step?: { confirm: string; warning?: string; rules?: Approval["suggested_rules"] };
}

const APPROVE: Choice = { label: "Approve", key: "y", look: "primary", decision: { action: "approve" } };
const EDIT: Choice = { ...APPROVE, label: "Edit", key: "e", look: "plain", step: { confirm: "Approve as edited" } };
const SKIP: Choice = { label: "Skip", key: "s", look: "plain", decision: { action: "skip" } };
const REJECT: Choice = {
  label: "Reject",
  key: "r",
  look: "reject",
  decision: { action: "reject" },
  step: { confirm: "Reject" },
};

export const takesWords = (choice: Choice): boolean => choice === EDIT || choice === REJECT;

interface ConfirmStepProps {
  approval: Approval;
  choice: Choice;
  isReady: boolean;
  /** The fields stay when the approval closes, so that what is still being typed goes nowhere else. */
  isClosed: boolean;
  /** False for a step that comes back with its draft, since the person may be typing elsewhere. */
  takesFocus: boolean;
  onConfirm(input: KeyboardEvent | MouseEvent, decision: Omit<Decision, "binding">): void;
  onBack(): void;
}

/** What this person can do about this approval, in the order in which it is shown. */
export function listChoices(approval: Approval, me: Identity): Choice[] {
  if (approval.approved_by.some((name) => isMe(me, name))) return [EDIT, SKIP, REJECT];
  if (approval.reason !== "outcome_unknown") return [APPROVE, EDIT, SKIP, REJECT, ...listLastingChoices(approval)];
  // Habit must not run a thing twice, so here the usual key only asks.
  const warning = "If it did its work the first time, it will now do it a second time.";
  const runAgain: Choice = {
    ...APPROVE,
    label: "Run again",
    look: "plain",
    step: { confirm: "Run it again", warning },
  };
  return [runAgain, EDIT, { ...SKIP, label: "Carry on without" }, REJECT];
}

function listLastingChoices({ reason, tool, can_approve_all, suggested_rules }: Approval): Choice[] {
  const calls = tool === "execute" ? "shell command" : "call of this tool";
  const choices: (Choice | false)[] = [
    reason === "workspace_changed" && {
      label: "Accept drift",
      key: "d",
      look: "quiet",
      decision: { action: "approve", accept_drift: true },
      step: {
        confirm: "Approve and accept drift",
        warning: "For the rest of this run, approved calls will run even if files change after they were shown.",
      },
    },
    can_approve_all && {
      label: "Approve all",
      key: "a",
      look: "quiet",
      decision: { action: "approve_all" },
      step: {
        confirm: "Approve all for this run",
        warning: `Every ${calls} of this run, waiting now or made later, will run without being shown. Deny rules still hold.`,
      },
    },
    suggested_rules !== undefined && {
      label: "Always allow",
      key: "w",
      look: "quiet",
      decision: { action: "approve", always_allow: true },
      step: {
        confirm: "Approve and always allow",
        warning: `In this workspace, whatever matches ${suggested_rules.length > 1 ? "these rules" : "this rule"} will run without asking, in later runs too:`,
        rules: suggested_rules,
      },
    },
  ];
  return choices.filter((choice) => choice !== false);
}

/** The second step of a choice: the edit, the reason, or what a lasting choice will allow. */
export function ConfirmStep({ approval, choice, isReady, isClosed, takesFocus, onConfirm, onBack }: ConfirmStepProps) {
  const command = findShellCommand(approval);
  const [draft, setDraft] = useDraft(`${draftPrefix(approval)}edit`, command ?? JSON.stringify(approval.args, null, 2));
  const [comment, setComment] = useDraft(`${draftPrefix(approval)}comment.${choice.key}`);
  const step = useRef<HTMLFieldSetElement>(null);
  useLayoutEffect(() => {
    if (!takesFocus) return;
    step.current?.scrollIntoView({ block: "nearest" });
    (step.current?.querySelector<HTMLElement>("textarea, input") ?? step.current)?.focus();
  }, []);

  const isEdit = choice === EDIT;
  const args = isEdit ? parseDraft(approval, draft) : undefined;
  const isInvalid = isEdit && !args;
  function confirm(input: KeyboardEvent | MouseEvent): void {
    input.preventDefault();
    if (!isInvalid && !isClosed) onConfirm(input, { ...choice.decision, args, comment: comment.trim() || undefined });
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
      {choice.step?.rules?.map(({ rule, covers }) => (
        <div class="field">
          <span>
            Covers <Prose text={covers} />:
          </span>
          <ExactText text={rule} />
        </div>
      ))}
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
          <ExactText text={draft} />
        </div>
      )}
      {isInvalid && (
        <ErrorMessage error={{ message: command === undefined ? "Write a JSON object." : "Write a command." }} />
      )}
      {takesWords(choice) && (
        <TextField
          label={isEdit ? "Note for the agent (optional)" : "Reason, which the agent reads (optional)"}
          value={comment}
          maxLength={LIMITS.executions.commentChars}
          onInput={(event) => setComment(event.currentTarget.value)}
        />
      )}
      <div class="buttons">
        <Button
          label={choice.step?.confirm}
          look={choice === REJECT ? "danger" : "primary"}
          shortcut={isEdit ? "Ctrl ↵" : "↵"}
          aria-disabled={!isReady || isInvalid || isClosed}
          onClick={confirm}
        />
        <Button label="Back" shortcut="Esc" onClick={onBack} />
      </div>
    </fieldset>
  );
}

function parseDraft(approval: Approval, draft: string): JsonObject | undefined {
  if (findShellCommand(approval) !== undefined) return draft.trim() ? { ...approval.args, command: draft } : undefined;
  const args = tryParseJson(draft);
  return isJsonObject(args) ? args : undefined;
}
