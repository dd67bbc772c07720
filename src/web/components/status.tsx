// Small displays of state: an error, an empty place, a phase, a decision and a todo list.
import type { ComponentChildren } from "preact";
import { formatState } from "../../client/format.js";
import type { ExecutionSummary, Phase } from "../../client/index.js";
import type { DecisionSummary, Todo } from "../../client/narration.js";
import { Icon, type IconName } from "./icon.js";
import { Prose, Sentence } from "./text.js";

const PHASE_TONES: Record<Phase, string> = {
  PENDING: "",
  IN_PROGRESS: "live",
  WAITING_FOR_APPROVAL: "warn",
  PAUSED: "",
  COMPLETED: "good",
  FAILED: "bad",
  CANCELLED: "",
  TERMINATED: "bad",
};

const DECISION_ICONS = { good: "check", bad: "cross", plain: "dash" } as const;

const TODO_STATES = {
  pending: { icon: "ring", words: "To do" },
  in_progress: { icon: "clock", words: "In progress" },
  completed: { icon: "check", words: "Done" },
} as const;

export function ErrorMessage({ error }: { error: { message: string } | undefined }) {
  if (!error) return null;
  return (
    <p class="callout bad" role="alert">
      <Icon name="warning" />
      <span class="prose">
        <Sentence text={error.message} />
      </span>
    </p>
  );
}

export function EmptyState({ icon, title, children }: { icon?: IconName; title: string; children: ComponentChildren }) {
  return (
    <div class="empty">
      {icon && (
        <span class="emblem">
          <Icon name={icon} />
        </span>
      )}
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function PhasePill({ execution }: { execution: ExecutionSummary }) {
  const state = formatState(execution);
  return (
    <span class={`pill phase ${PHASE_TONES[execution.phase]}`}>{state.replace(/^./, (it) => it.toUpperCase())}</span>
  );
}

export function DecisionLine({ decision: { words, tone, comment } }: { decision: DecisionSummary }) {
  return (
    <p class={`verdict ${tone}`}>
      <Icon name={DECISION_ICONS[tone]} />
      <span>
        {comment ? `${words} ` : words}
        {comment && <Prose as="q" text={comment} />}
      </span>
    </p>
  );
}

export function TodoList({ todos }: { todos: Todo[] }) {
  return (
    <ul class="todos">
      {todos.map(({ content, status }) => (
        <li class={status}>
          <Icon name={TODO_STATES[status].icon} />
          <span>
            <span class="unseen">{TODO_STATES[status].words}: </span>
            <Prose text={content} />
          </span>
        </li>
      ))}
    </ul>
  );
}
