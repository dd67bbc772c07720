// The messages typed in a directory's conversations, kept in the home as a shell keeps its commands.
import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { resolveHome } from "../../config/home.js";
import { computeDigest } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import { replaceFile, tryOrUndefined } from "../../os/files.js";

interface Entry {
  text: string;
  /** None for what was typed before the session began. */
  sessionId?: string;
}

const historyDirectory = (): string => join(resolveHome(process.env), "history");

export const historyPath = (): string => join(historyDirectory(), computeDigest(process.cwd()));

/** Oldest first. A damaged file counts as none. */
export function readHistory(path: string): Entry[] {
  const stored: unknown = tryOrUndefined(() => JSON.parse(readFileSync(path, "utf8")));
  return Array.isArray(stored) ? stored.filter((entry) => typeof entry?.text === "string") : [];
}

/** A home that cannot be written to must not disturb the conversation. */
export function addToHistory(path: string, entry: Entry): void {
  if (entry.text.length > LIMITS.cli.historyMessageChars) return;
  const entries = [...readHistory(path).filter(({ text }) => text !== entry.text), entry];
  tryOrUndefined(() => {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    replaceFile(path, JSON.stringify(entries.slice(-LIMITS.cli.historyMessages)));
  });
}

export function removeFromHistory(sessionId: string): void {
  for (const name of tryOrUndefined(() => readdirSync(historyDirectory())) ?? []) {
    const path = join(historyDirectory(), name);
    const entries = readHistory(path);
    const kept = entries.filter((entry) => entry.sessionId !== sessionId);
    if (kept.length < entries.length) replaceFile(path, JSON.stringify(kept));
  }
}
