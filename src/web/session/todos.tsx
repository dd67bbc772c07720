import { Icon } from "../controls/icon.js";
import { Prose } from "../text/shown.js";
import type { Todo } from "./transcript.js";

const STATES = {
  pending: { icon: "ring", words: "To do" },
  in_progress: { icon: "clock", words: "In progress" },
  completed: { icon: "check", words: "Done" },
} as const;

export function Todos({ todos }: { todos: Todo[] }) {
  return (
    <ul class="todos">
      {todos.map(({ content, status }) => (
        <li class={status}>
          <Icon name={STATES[status].icon} />
          <span>
            <span class="unseen">{STATES[status].words}: </span>
            <Prose text={content} />
          </span>
        </li>
      ))}
    </ul>
  );
}
