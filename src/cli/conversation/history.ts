// The messages typed in a directory's conversations, kept in the home as a shell keeps its commands.
import { mkdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { resolveHome } from "../../config/home.js";
import { computeDigest } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import { replaceFile, tryOrUndefined } from "../../os/files.js";

export const historyPath = (): string => join(resolveHome(process.env), "history", computeDigest(process.cwd()));

/** Oldest first. A damaged file counts as none. */
export function readHistory(path: string): string[] {
  const stored: unknown = tryOrUndefined(() => JSON.parse(readFileSync(path, "utf8")));
  return Array.isArray(stored) ? stored.filter((message) => typeof message === "string") : [];
}

/** A home that cannot be written to must not keep a message from being sent. */
export function addToHistory(path: string, message: string): void {
  if (message.length > LIMITS.cli.historyMessageChars) return;
  const messages = [...readHistory(path).filter((earlier) => earlier !== message), message];
  tryOrUndefined(() => {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    replaceFile(path, JSON.stringify(messages.slice(-LIMITS.cli.historyMessages)));
  });
}
