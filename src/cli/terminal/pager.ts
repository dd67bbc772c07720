import { spawn } from "node:child_process";
import { once } from "node:events";
import { pipeline } from "node:stream/promises";
import { systemCodeOf } from "../../domain/errors.js";
import { hasTerminal } from "./keyboard.js";

/** Prints a long text no faster than it is read: through the user's pager in a terminal, otherwise as it is. */
export async function page(text: AsyncIterable<string> | Iterable<Uint8Array>): Promise<void> {
  if (!hasTerminal() || process.env.PAGER === "") {
    for await (const piece of text) if (!process.stdout.write(piece)) await once(process.stdout, "drain");
    return;
  }
  const pager = process.env.PAGER ?? "if command -v less >/dev/null; then less; else cat; fi";
  // As git does: leave at once if it fits, pass colours, and keep the text on the screen.
  const env = { LESS: "FRX", ...process.env };
  const child = spawn("/bin/sh", ["-c", pager], { env, stdio: ["pipe", "inherit", "inherit"] });
  // Ctrl-C belongs to the pager, which would otherwise be left fighting the shell for the terminal.
  const ignore = (): void => {};
  process.on("SIGINT", ignore);
  const closed = once(child, "close");
  try {
    await pipeline(text, child.stdin);
  } catch (error) {
    if (!["EPIPE", "ERR_STREAM_PREMATURE_CLOSE"].includes(systemCodeOf(error) ?? "")) throw error;
  } finally {
    const [status] = await closed;
    if (status) process.exitCode = 1;
    process.off("SIGINT", ignore);
  }
}
