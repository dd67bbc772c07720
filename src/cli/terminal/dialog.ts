import type { ReadStream } from "node:tty";
import { Keyboard } from "./keyboard.js";
import type { PromptContext } from "./prompts.js";
import { Screen } from "./screen.js";

/** Takes the terminal for the time of one dialog. Ctrl-C gives undefined. The signal aborts once it is over. */
export async function withDialog<Result>(
  dialog: (context: PromptContext) => Promise<Result>,
  terminal?: ReadStream & { fd: number },
): Promise<Result | undefined> {
  const screen = new Screen();
  const over = new AbortController();
  const keyboard = new Keyboard(screen, terminal);
  try {
    return await new Promise<Result | undefined>((resolve, reject) => {
      keyboard.on("interrupt", () => resolve(undefined));
      dialog({ screen, keyboard, signal: over.signal }).then(resolve, reject);
    });
  } finally {
    over.abort();
    keyboard.close();
  }
}
