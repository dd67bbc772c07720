import { EventEmitter } from "node:events";
import type { ReadStream } from "node:tty";
import type { Screen } from "./screen.js";

const ENDING_SIGNALS = ["SIGTERM", "SIGHUP", "SIGQUIT"] as const;
const PASTE_START = "\x1b[200~";
const PASTE_END = "\x1b[201~";

const KEY_NAMES: Record<string, string> = {
  "\r": "enter",
  "\n": "enter",
  "\x7f": "backspace",
  "\b": "backspace",
  "\x1b": "escape",
  "\x1b[C": "right",
  "\x1bOC": "right",
  "\x1b[D": "left",
  "\x1bOD": "left",
  "\x1b[H": "home",
  "\x1bOH": "home",
  "\x1b[1~": "home",
  "\x1b[F": "end",
  "\x1bOF": "end",
  "\x1b[4~": "end",
  "\x1b[3~": "delete",
};

// An escape sequence, a control key, or a run of text. A line break counts as text unless it comes last.
const TOKEN =
  // biome-ignore lint/suspicious/noControlCharactersInRegex: control characters are what a terminal sends
  /(\x1b(?:\[[0-?]*[ -/]*[@-~]|O?[ -~]|[\r\x7f])?|[\r\n]$|[\0-\x08\x0b\x0c\x0e-\x1f\x7f])|(?:[^\0-\x1f\x7f]|\t|[\r\n](?!$))+/gu;

/** One key, such as `y`, `enter` or `ctrl-c`, or text that arrived in one piece. Only a key answers a prompt. */
export type Input = { kind: "key"; name: string; sequence: string } | { kind: "text"; text: string };

/** A letter, a sign or a paste, as opposed to a key that has a name. */
export const isText = (input: Input): boolean => input.kind === "text" || input.name === input.sequence;

/**
 * Owns the terminal's input from construction to `close`. Whatever arrives while nobody listens is dropped.
 * `interrupt` is Ctrl-C or SIGINT. A prompt hands on as `unused` what does not answer it.
 */
export class Keyboard extends EventEmitter<{ input: [Input]; interrupt: []; unused: [Input] }> {
  /** When anything last arrived, by `performance.now()`. */
  lastInputAt = Number.NEGATIVE_INFINITY;
  readonly #parse = createInputParser();

  constructor(
    private readonly screen: Screen,
    readonly source: ReadStream & { fd: number } = process.stdin,
  ) {
    super();
    source.setEncoding("utf8").on("data", this.#receive).on("error", this.#hangUp).on("end", this.#hangUp);
    for (const signal of ENDING_SIGNALS) process.on(signal, this.#exitOnSignal);
    process.on("exit", this.#release).on("SIGINT", this.#interrupt).on("SIGCONT", this.#reacquire);
    this.#acquire();
  }

  close(): void {
    this.#release();
    this.source.off("data", this.#receive).off("error", this.#hangUp).off("end", this.#hangUp);
    for (const signal of ENDING_SIGNALS) process.off(signal, this.#exitOnSignal);
    process.off("exit", this.#release).off("SIGINT", this.#interrupt).off("SIGCONT", this.#reacquire);
  }

  /** Hands the terminal over for the time of a blocking call, during which nothing of ours draws or reads. */
  lend<Result>(use: () => Result): Result {
    this.#release();
    try {
      return use();
    } finally {
      this.#acquire();
      this.screen.write([]);
    }
  }

  #acquire(): void {
    this.source.setRawMode(true).resume();
    // Asks the terminal to mark pastes, so that even one pasted letter is not taken for a key.
    if (this.screen.redraws) process.stdout.write("\x1b[?2004h");
  }

  readonly #release = (): void => {
    this.screen.clear();
    if (this.screen.redraws) process.stdout.write("\x1b[?2004l");
    this.source.setRawMode(false).pause();
  };

  /** A shell resets the terminal when a signal stops its job. */
  readonly #reacquire = (): void => this.lend(() => {});

  readonly #interrupt = (): void => void this.emit("interrupt");

  readonly #receive = (chunk: string): void => {
    this.lastInputAt = performance.now();
    for (const input of this.#parse(chunk)) {
      const name = input.kind === "key" ? input.name : undefined;
      if (name === "ctrl-c") this.#interrupt();
      // The whole job stops, as it would have without raw mode: npm may stand between us and the shell.
      else if (name === "ctrl-z") this.lend(() => process.kill(0, "SIGTSTP"));
      else this.emit("input", input);
    }
  };

  readonly #exitOnSignal = (signal: NodeJS.Signals): void => {
    process.off(signal, this.#exitOnSignal);
    this.#release();
    process.kill(process.pid, signal);
  };

  readonly #hangUp = (): void => {
    process.kill(process.pid, "SIGHUP");
  };
}

/** Turns what a terminal sends into inputs. A paste may span any number of chunks. */
export function createInputParser(): (chunk: string) => Input[] {
  let pasted: string | undefined;
  return function parse(chunk): Input[] {
    if (pasted === undefined) {
      const start = chunk.indexOf(PASTE_START);
      if (start < 0) return parseTyped(chunk);
      pasted = "";
      return [...parseTyped(chunk.slice(0, start)), ...parse(chunk.slice(start + PASTE_START.length))];
    }
    // A paste whose end was lost must not swallow Ctrl-C.
    const text = chunk === "\x03" ? pasted + PASTE_END + chunk : pasted + chunk;
    const end = text.indexOf(PASTE_END);
    pasted = end < 0 ? text : undefined;
    return end < 0 ? [] : [toTextInput(text.slice(0, end)), ...parse(text.slice(end + PASTE_END.length))];
  };
}

function parseTyped(typed: string): Input[] {
  const alone = [...typed].length === 1;
  return [...typed.matchAll(TOKEN)].map(([token, control]) => {
    if (!control) return alone ? { kind: "key", name: token, sequence: token } : toTextInput(token);
    const letter = String.fromCharCode(control.charCodeAt(0) + 96);
    const name = KEY_NAMES[control] ?? (control.length === 1 ? `ctrl-${letter}` : "unknown");
    return { kind: "key", name, sequence: control };
  });
}

const toTextInput = (text: string): Input => ({ kind: "text", text: text.replace(/\r\n?/g, "\n") });
