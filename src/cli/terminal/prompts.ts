import { setTimeout as sleep } from "node:timers/promises";
import type { Keyboard } from "./keyboard.js";
import type { Input } from "./keys.js";
import { clip, widthOf, wrap } from "./layout.js";
import { editLine, type Line, rowsOfLine } from "./line.js";
import type { Screen } from "./screen.js";
import { createStyle, style } from "./style.js";

/** Longer than the pause between the keys of a sentence, and than the delay before a held key repeats. */
const QUIET_MS = 700;
const DRAIN_MS = 30;

/** A prompt rejects with the signal's reason, and leaves the screen, when its signal aborts. */
export interface Asking {
  screen: Screen;
  keyboard: Keyboard;
  signal: AbortSignal;
}

export interface Choice<Value> {
  key: string;
  label: string;
  value: Value;
  /** Other keys that make this choice, which are not listed. */
  also?: string[];
}

/** Drops whatever has been typed so far, though it has not been read yet. */
export async function dropTypedKeys({ signal }: Asking): Promise<void> {
  await sleep(DRAIN_MS, undefined, { signal });
  // Timers run before input is read, so one more turn of the loop is needed.
  await new Promise(setImmediate);
  signal.throwIfAborted();
}

/** Waits until the person has stopped typing, so that no key meant for something else answers the next prompt. */
export async function untilKeysRest(asking: Asking): Promise<void> {
  while (performance.now() - asking.keyboard.lastInputAt < QUIET_MS) await dropTypedKeys(asking);
}

function prompt<Value>(
  { screen, keyboard, signal }: Asking,
  draw: () => string[],
  take: (input: Input) => { value: Value } | undefined,
): Promise<Value> {
  signal.throwIfAborted();
  return new Promise((resolve, reject) => {
    const redraw = (): void => screen.ask(draw());
    const leave = (): void => {
      keyboard.off("input", onInput);
      process.stdout.off("resize", redraw);
      signal.removeEventListener("abort", onAbort);
      screen.ask(undefined);
    };
    const onAbort = (): void => {
      leave();
      reject(signal.reason);
    };
    const onInput = (input: Input): void => {
      const answer = take(input);
      if (answer) {
        leave();
        resolve(answer.value);
      } else redraw();
    };
    keyboard.on("input", onInput);
    process.stdout.on("resize", redraw);
    signal.addEventListener("abort", onAbort);
    redraw();
  });
}

function rowsOfChoices(choices: Choice<unknown>[], columns: number): string[] {
  const rows: string[][] = [];
  let width = Number.POSITIVE_INFINITY;
  for (const { key, label } of choices) {
    const shown = clip(label, columns - key.length - 3);
    const needed = key.length + 3 + widthOf(shown);
    if (width + needed > columns) {
      rows.push([]);
      width = 0;
    }
    rows.at(-1)?.push(`${style.bold(style.cyan(`[${key}]`))} ${shown}`);
    width += needed + 2;
  }
  return rows.map((row) => row.join("  "));
}

/** Answered by one key. Enter picks nothing, and neither does a paste. */
export function choose<Value>(asking: Asking, heading: string, choices: Choice<Value>[]): Promise<Value> {
  const { screen } = asking;
  return prompt(
    asking,
    () => [
      ...(heading ? wrap(heading, screen.columns).map(style.yellow) : []),
      ...rowsOfChoices(choices, screen.columns),
    ],
    (input) =>
      input.kind === "key"
        ? choices.find(({ key, also }) => key === input.name.toLowerCase() || also?.includes(input.name))
        : undefined,
  );
}

/** Resolves to undefined on Escape. */
export function readLine(asking: Asking, heading: string, initial = ""): Promise<string | undefined> {
  const { screen } = asking;
  // The cursor is not a colour, so NO_COLOR leaves it on.
  const cursor = createStyle(screen.redraws).inverse;
  let line: Line = { before: initial, after: "" };
  return prompt<string | undefined>(
    asking,
    () => [
      ...wrap(heading, screen.columns).map(style.dim),
      ...rowsOfLine(line, screen.columns - 2, cursor).map((row, index) => (index ? "  " : style.cyan("› ")) + row),
    ],
    (input) => {
      if (input.kind === "key" && input.name === "enter") return { value: line.before + line.after };
      if (input.kind === "key" && input.name === "escape") return { value: undefined };
      line = editLine(line, input);
      return undefined;
    },
  );
}
