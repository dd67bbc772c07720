import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { HoldfastError } from "../../domain/errors.js";
import { visibleLine } from "../../domain/visible.js";
import { type Input, isText, type Keyboard } from "./keyboard.js";
import { clip, splitRows, textWidth, wrap } from "./layout.js";
import type { Screen } from "./screen.js";
import { createStyle, style } from "./style.js";

/** Longer than the pause between the keys of a sentence, and than the delay before a held key repeats. */
const QUIET_MS = 700;
/** Longer than the pause between the letters of a word. */
const NEXT_LETTER_MS = 400;
const DRAIN_MS = 30;

/** A prompt rejects with the signal's reason, and leaves the screen, when its signal aborts. */
export interface PromptContext {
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

/** A line being edited: the text on each side of the cursor. */
export interface Line {
  before: string;
  after: string;
}

/** Answered by one key. Enter picks nothing, and neither does a paste. */
export async function choose<Value>(context: PromptContext, heading: string, choices: Choice<Value>[]): Promise<Value> {
  const { screen, keyboard } = context;
  const headingRows = () => (heading ? wrap(heading, screen.columns).map(style.yellow) : []);
  const draw = () => [...headingRows(), ...formatChoices(choices, screen.columns)];
  for (;;) {
    const { input, choice } = await prompt(context, draw, (input) => {
      const name = input.kind === "key" ? input.name.toLowerCase() : "";
      const choice = choices.find(({ key, also }) => key === name || also?.includes(name));
      if (!choice) keyboard.emit("unused", input);
      return choice && { value: { input, choice } };
    });
    if (!(await startsMessage(context, draw, input))) return choice.value;
  }
}

/** Where messages are typed too, an `a` may be the start of "actually". If so, it is handed on with what followed. */
async function startsMessage(context: PromptContext, draw: () => string[], first: Input): Promise<boolean> {
  const { keyboard, signal } = context;
  if (keyboard.listenerCount("unused") === 0 || !isText(first)) return false;
  const pause = new AbortController();
  const timer = setTimeout(() => pause.abort(), NEXT_LETTER_MS);
  const briefly = { ...context, signal: AbortSignal.any([signal, pause.signal]) };
  const next = await prompt(briefly, draw, (value) => ({ value })).catch(() => signal.throwIfAborted());
  clearTimeout(timer);
  if (!next || (next.kind === "key" && next.name === "enter")) return false;
  for (const input of [first, next]) keyboard.emit("unused", input);
  return true;
}

function formatChoices(choices: Choice<unknown>[], columns: number): string[] {
  const rows: string[][] = [];
  let width = Number.POSITIVE_INFINITY;
  for (const { key, label } of choices) {
    const shown = clip(label, columns - key.length - 3);
    const needed = key.length + 3 + textWidth(shown);
    if (width + needed > columns) {
      rows.push([]);
      width = 0;
    }
    rows.at(-1)?.push(`${style.bold(style.cyan(`[${key}]`))} ${shown}`);
    width += needed + 2;
  }
  return rows.map((row) => row.join("  "));
}

/** Resolves to undefined on Escape. */
export async function readLine(context: PromptContext, heading: string, initial = ""): Promise<string | undefined> {
  const { text, key } = await readDraft(context, heading, initial);
  return key === "enter" ? text : undefined;
}

/** What stood in the line when Enter or Escape was pressed. */
export function readDraft(context: PromptContext, heading: string, initial: string) {
  const { screen, keyboard } = context;
  // The cursor is not a colour, so NO_COLOR leaves it on.
  const cursor = createStyle(screen.redraws).inverse;
  let line: Line = { before: initial, after: "" };
  return prompt(
    context,
    () => [
      ...wrap(heading, screen.columns).map(style.dim),
      ...formatLine(line, screen.columns - 2, cursor).map((row, index) => (index ? "  " : style.cyan("› ")) + row),
    ],
    (input) => {
      if (input.kind === "key" && (input.name === "enter" || input.name === "escape"))
        return { value: { text: line.before + line.after, key: input.name } };
      if (input.kind === "key" && input.name === "ctrl-d" && !line.before && !line.after)
        keyboard.emit("unused", input);
      line = editLine(line, input);
      return undefined;
    },
  );
}

export function editLine(line: Line, input: Input): Line {
  const { before, after } = line;
  if (input.kind === "text") return { before: before + input.text, after };
  const shortBefore = before.slice(0, before.length - lastCharacter(before).length);
  const shortAfter = after.slice(firstCharacter(after).length);
  switch (input.name) {
    case "left":
    case "ctrl-b":
      return { before: shortBefore, after: lastCharacter(before) + after };
    case "right":
    case "ctrl-f":
      return { before: before + firstCharacter(after), after: shortAfter };
    case "home":
    case "ctrl-a":
      return { before: "", after: before + after };
    case "end":
    case "ctrl-e":
      return { before: before + after, after: "" };
    case "backspace":
      return { before: shortBefore, after };
    case "delete":
    case "ctrl-d":
      return { before, after: shortAfter };
    case "ctrl-u":
      return { before: "", after };
    case "ctrl-k":
      return { before, after: "" };
    case "ctrl-w":
      return { before: before.slice(0, before.trimEnd().lastIndexOf(" ") + 1), after };
    default:
      return firstCharacter(input.name) === input.name ? { before: before + input.name, after } : line;
  }
}

/** The line as rows, escaped like any command, with the cursor drawn by `mark`. */
export function formatLine({ before, after }: Line, columns: number, mark: (text: string) => string): string[] {
  // The dot stands in for what follows, so that a space at the cursor is not escaped as a trailing one.
  const shown = (text: string): string => visibleLine(`${text}.`).slice(0, -1);
  let cursor = shown(before).length;
  return splitRows(`${shown(before + after)} `, columns).map((row) => {
    const at = cursor;
    cursor -= row.length;
    if (at < 0 || at >= row.length) return row;
    const under = firstCharacter(row.slice(at));
    return row.slice(0, at) + mark(under) + row.slice(at + under.length);
  });
}

const firstCharacter = (text: string): string => [...text.slice(0, 2)][0] ?? "";

const lastCharacter = (text: string): string => [...text.slice(-2)].at(-1) ?? "";

function prompt<Value>(
  { screen, keyboard, signal }: PromptContext,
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
      // An earlier listener may have taken the prompt down for this very key.
      if (signal.aborted) return;
      const answer = take(input);
      if (answer) {
        leave();
        resolve(answer.value);
      } else if (!signal.aborted) redraw();
    };
    keyboard.on("input", onInput);
    process.stdout.on("resize", redraw);
    signal.addEventListener("abort", onAbort);
    redraw();
  });
}

/** Drops whatever has been typed so far, though it has not been read yet. */
export async function dropTypedKeys({ signal }: PromptContext): Promise<void> {
  await sleep(DRAIN_MS, undefined, { signal });
  // Timers run before input is read, so one more turn of the loop is needed.
  await new Promise(setImmediate);
  signal.throwIfAborted();
}

/** Waits until the person has stopped typing, so that no key meant for something else answers the next prompt. */
export async function waitForTypingPause(context: PromptContext): Promise<void> {
  while (performance.now() - context.keyboard.lastInputAt < QUIET_MS) await dropTypedKeys(context);
}

/** Opens a text in the user's editor and returns it as saved, without the marks and line ends that editors add. */
export async function editInEditor(keyboard: Keyboard, text: string, fileName: string): Promise<string> {
  const { decodeText } = await import("../../os/text.js");
  const editor = process.env.VISUAL || process.env.EDITOR || "vi";
  const dir = mkdtempSync(join(tmpdir(), "holdfast-edit-"));
  try {
    const file = join(dir, fileName);
    writeFileSync(file, `${text}\n`, { mode: 0o600 });
    // Through a shell, as git does it, because the variable may hold arguments: `code --wait`.
    const { status } = keyboard.lend(() =>
      spawnSync("/bin/sh", ["-c", `${editor} "$1"`, "sh", file], { stdio: [keyboard.source.fd, "inherit", "inherit"] }),
    );
    if (status !== 0) {
      throw new HoldfastError("invalid_config", `The editor (${editor}) failed, so nothing changed; check $EDITOR.`);
    }
    const saved = decodeText(readFileSync(file));
    return (text.includes("\r\n") ? saved : saved.replaceAll("\r\n", "\n")).replace(/\n$/, "");
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}
