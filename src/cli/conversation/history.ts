// The messages typed in a directory's conversations, which Up brings back.
import { mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { computeDigest } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import { replaceFile, tryOrUndefined } from "../../os/files.js";

interface Entry {
  text: string;
  typedAtMs: number;
}

/** Each session has a file that is named after it, so that deleting the session finds it. */
export class History {
  readonly #folder: string;
  readonly #suffix: string;

  constructor(home: string, directory: string) {
    this.#folder = join(home, "history");
    this.#suffix = `.${computeDigest(directory)}`;
  }

  /** Oldest first. */
  read(): string[] {
    const entries = this.#listFiles((name) => name.endsWith(this.#suffix)).flatMap(readEntries);
    const latestFirst = entries.sort((a, b) => a.typedAtMs - b.typedAtMs).reverse();
    return [...new Set(latestFirst.map(({ text }) => text))].slice(0, LIMITS.cli.historyMessages).reverse();
  }

  /** A home that cannot be written to must not disturb the conversation. */
  add(sessionId: string, text: string): void {
    if (text.length > LIMITS.cli.historyMessageChars) return;
    const path = join(this.#folder, sessionId + this.#suffix);
    const entries = [...readEntries(path), { text, typedAtMs: Date.now() }];
    tryOrUndefined(() => {
      mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
      replaceFile(path, JSON.stringify(entries.slice(-LIMITS.cli.historyMessages)));
    });
  }

  /** Wherever its messages were typed. */
  removeSession(sessionId: string): void {
    for (const path of this.#listFiles((name) => name.startsWith(`${sessionId}.`))) rmSync(path, { force: true });
  }

  #listFiles(matches: (name: string) => boolean): string[] {
    const names = tryOrUndefined(() => readdirSync(this.#folder)) ?? [];
    return names.filter(matches).map((name) => join(this.#folder, name));
  }
}

/** A damaged file counts as none. */
function readEntries(path: string): Entry[] {
  const stored: unknown = tryOrUndefined(() => JSON.parse(readFileSync(path, "utf8")));
  return Array.isArray(stored) ? stored.filter((entry) => typeof entry?.text === "string") : [];
}
