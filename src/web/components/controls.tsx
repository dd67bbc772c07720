import type { ButtonHTMLAttributes, ComponentChildren, InputHTMLAttributes } from "preact";
import { Icon, type IconName } from "./icon.js";

interface ButtonProps extends ButtonHTMLAttributes<HTMLButtonElement> {
  label?: ComponentChildren;
  /** Classes that vary its looks, such as `small` or `primary`. */
  look?: string;
  icon?: IconName;
  /** The key that is drawn after the label. */
  shortcut?: string;
}

type InputProps = InputHTMLAttributes<HTMLInputElement> & { label: string };

/** For a field whose text is not prose. */
export const VERBATIM = { autocapitalize: "off", spellcheck: false } as const;

/** A double-click presses once: its second click would land on whatever the first one put there. */
export function Button({ label, look = "", icon, shortcut, onClick, ...attributes }: ButtonProps) {
  return (
    <button
      type="button"
      class={`button ${look}`}
      onClick={(event) => (event.detail > 1 ? event.preventDefault() : onClick?.(event))}
      {...attributes}
    >
      {icon && <Icon name={icon} />}
      {label}
      {shortcut && <kbd data-key={shortcut} />}
    </button>
  );
}

/** A phone's keyboard has no Shift+Enter, so there Enter starts a line and a button sends. */
export const isSendKey = (event: KeyboardEvent): boolean =>
  event.key === "Enter" && !event.shiftKey && !event.isComposing && !matchMedia("(pointer: coarse)").matches;

export function TextField({ label, ...attributes }: InputProps) {
  return (
    <label class="field">
      {label}
      <input {...attributes} />
    </label>
  );
}

export function Checkbox({ label, ...attributes }: Pick<InputProps, "label" | "name" | "checked" | "onChange">) {
  return (
    <label class="check">
      <input type="checkbox" {...attributes} />
      {label}
    </label>
  );
}

interface SegmentsProps<Value> {
  /** By their labels. */
  options: Record<string, Value>;
  value: Value;
  look?: string;
  onChange(value: Value): void;
}

/** A row of buttons of which one is pressed. */
export function Segments<Value>({ options, value, look = "", onChange }: SegmentsProps<Value>) {
  return (
    <div class={`segments ${look}`}>
      {Object.entries(options).map(([label, option]) => (
        <button key={label} type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
          {label}
        </button>
      ))}
    </div>
  );
}

interface PageButtonsProps {
  labels: [back: string, forward: string];
  /** Those that led to the page on show. */
  cursors: string[];
  next: string | null | undefined;
  onChange(cursors: string[]): void;
}

export function PageButtons({ labels: [back, forward], cursors, next, onChange }: PageButtonsProps) {
  return (
    <div class="buttons end">
      {cursors.length > 0 && <Button label={back} onClick={() => onChange(cursors.slice(0, -1))} />}
      {next && <Button label={forward} onClick={() => cursors.includes(next) || onChange([...cursors, next])} />}
    </div>
  );
}
