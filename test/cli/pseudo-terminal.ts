import xterm from "@xterm/headless";
import { distPath } from "../../src/config/dist.js";
import { shellQuote } from "../../src/domain/text.js";
import { startProcess, waitFor } from "../support/index.js";

// The `script` of macOS cannot read its keys from a pipe.
const PYTHON_PTY = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(['sh', '-c', sys.argv[1]])))";

export const holdfast = (...args: string[]): string =>
  [process.execPath, distPath("cli.js"), ...args].map(shellQuote).join(" ");

/** Runs a shell line in a real pseudo-terminal, and keeps the screen as a terminal would draw it. */
export function startInTerminal(line: string, { cwd, env, columns = 100, rows = 40 }) {
  const sized = `stty cols ${columns} rows ${rows}; ${line}`;
  const [program, args] =
    process.platform === "linux" ? ["script", ["-qefc", sized, "/dev/null"]] : ["python3", ["-c", PYTHON_PTY, sized]];
  const running = startProcess(program, args, {
    cwd,
    env: { TERM: "xterm-256color", SHELL: "/bin/sh", ...env },
    input: null,
  });
  const terminal = new xterm.Terminal({ cols: columns, rows, scrollback: 5000, allowProposedApi: true });
  running.child.stdout.on("data", (text) => terminal.write(text));

  /** Everything on the screen and above it. */
  async function screen(): Promise<string> {
    await new Promise<void>((resolve) => terminal.write("", resolve));
    const buffer = terminal.buffer.active;
    const lines = Array.from({ length: buffer.length }, (_, index) => buffer.getLine(index).translateToString(true));
    return lines.join("\n").trimEnd();
  }

  /** Waits for a screen that shows all of these at once. */
  const shows = (...texts: string[]): Promise<string> =>
    waitFor(`the screen to show ${texts.join(" and ")}`, async () => {
      const now = await screen();
      if (texts.every((text) => now.includes(text))) return now;
      throw new Error(`It shows:\n${now}`);
    });

  return {
    screen,
    shows,
    terminal,
    output: running.output,
    type: (keys: string) => running.child.stdin.write(keys),
    finished: running.finished.then(async ({ code }) => ({ code, screen: await screen() })),
  };
}
