import { EventEmitter } from "node:events";
import type { ReadStream } from "node:tty";
import { createInputParser, type Input } from "./keys.js";
import type { Screen } from "./screen.js";

const ENDING_SIGNALS = ["SIGTERM", "SIGHUP", "SIGQUIT"] as const;

/** Whether there is a person to ask: keys come from a terminal, and output goes to one. */
export function hasTerminal(): boolean {
  return Boolean(process.stdin.isTTY && process.stdout.isTTY);
}

/** Owns the terminal's input from construction to `close`. Whatever arrives while nobody listens is dropped. */
export class Keyboard extends EventEmitter<{ input: [Input]; interrupt: [] }> {
  /** When anything last arrived, by `performance.now()`. */
  lastInputAt = Number.NEGATIVE_INFINITY;
  readonly #parse = createInputParser();

  constructor(
    private readonly screen: Screen,
    readonly source: ReadStream & { fd: number } = process.stdin,
  ) {
    super();
    source.setEncoding("utf8").on("data", this.#receive).on("error", this.#hangUp).on("end", this.#hangUp);
    for (const signal of ENDING_SIGNALS) process.on(signal, this.#die);
    process.on("exit", this.#release);
    this.#take();
  }

  close(): void {
    this.#release();
    this.source.off("data", this.#receive).off("error", this.#hangUp).off("end", this.#hangUp);
    for (const signal of ENDING_SIGNALS) process.off(signal, this.#die);
    process.off("exit", this.#release);
  }

  /** Hands the terminal over for the time of a blocking call, during which nothing of ours draws or reads. */
  lend<Result>(use: () => Result): Result {
    this.#release();
    try {
      return use();
    } finally {
      this.#take();
      this.screen.write([]);
    }
  }

  #take(): void {
    this.source.setRawMode(true).resume();
    // Asks the terminal to mark pastes, so that even one pasted letter is not taken for a key.
    if (this.screen.redraws) process.stdout.write("\x1b[?2004h");
  }

  readonly #release = (): void => {
    this.screen.clear();
    if (this.screen.redraws) process.stdout.write("\x1b[?2004l");
    this.source.setRawMode(false).pause();
  };

  readonly #receive = (chunk: string): void => {
    this.lastInputAt = performance.now();
    for (const input of this.#parse(chunk)) {
      const name = input.kind === "key" ? input.name : undefined;
      if (name === "ctrl-c") this.emit("interrupt");
      // The whole job stops, as it would have without raw mode: npm may stand between us and the shell.
      else if (name === "ctrl-z") this.lend(() => process.kill(0, "SIGTSTP"));
      else this.emit("input", input);
    }
  };

  readonly #die = (signal: NodeJS.Signals): void => {
    if (signal !== "SIGHUP") this.#release();
    process.off(signal, this.#die);
    process.kill(process.pid, signal);
  };

  readonly #hangUp = (): void => {
    process.kill(process.pid, "SIGHUP");
  };
}
