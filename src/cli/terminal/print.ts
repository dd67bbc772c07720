import { spawn } from "node:child_process";
import { once } from "node:events";
import { pipeline } from "node:stream/promises";
import { systemErrorCode } from "../../domain/errors.js";
import { visibleLine } from "../../domain/visible.js";
import type { JsonOptions } from "../options.js";
import { style } from "./style.js";

// JSON.stringify leaves these raw, and a terminal would obey them.
const TERMINAL_CONTROLS = /[\u007f-\u009f\u061c\u200b-\u200f\u2028-\u202e\u2060-\u2069\ufeff]/g;

/** What a command reports. Pass untrusted text through `visible` first. */
export function print(text = ""): void {
  process.stdout.write(`${text}\n`);
}

/** Hints and errors, kept out of what a script captures. */
export function note(text: string): void {
  process.stderr.write(`${text}\n`);
}

export function printJson(value: unknown): void {
  print(formatJson(value, 2));
}

/** The reply itself under `--json`, and otherwise the text. */
export function printReply({ json }: JsonOptions, reply: unknown, text: string): void {
  print(json ? formatJson(reply, 2) : text);
}

/** The page itself under `--json`, and otherwise a table whose headings are the keys of its rows. */
export async function printList<Item>(
  { json }: JsonOptions,
  page: { items: Item[]; next_cursor: string | null },
  whenEmpty: string,
  toRow: (item: Item) => Record<string, string>,
): Promise<void> {
  if (json) return printJson(page);
  const rows = page.items.map(toRow);
  await printTable(Object.keys(rows[0] ?? {}), rows.map(Object.values), whenEmpty);
}

export function formatJson(value: unknown, indent?: number): string {
  return JSON.stringify(value, null, indent).replace(
    TERMINAL_CONTROLS,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

export async function printTable(header: string[], rows: string[][], whenEmpty: string): Promise<void> {
  if (rows.length === 0) return note(whenEmpty);
  // On demand: the package that measures text is slow to load.
  const { formatTable } = await import("./layout.js");
  print(formatTable(header, rows, outputColumns()).join("\n"));
}

/** Labelled values, one to a line. A field without a value is left out. */
export function printFields(fields: Record<string, string | null | undefined>): void {
  const width = Math.max(...Object.keys(fields).map((label) => label.length));
  for (const [label, value] of Object.entries(fields)) {
    if (value) print(`${style.dim(label.padEnd(width))}  ${visibleLine(value)}`);
  }
}

/** Prints a long text no faster than it is read: through the user's pager in a terminal, otherwise as it is. */
export async function printPaged(text: AsyncIterable<string> | Iterable<Uint8Array>): Promise<void> {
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
    if (!["EPIPE", "ERR_STREAM_PREMATURE_CLOSE"].includes(systemErrorCode(error) ?? "")) throw error;
  } finally {
    const [status] = await closed;
    if (status) process.exitCode = 1;
    process.off("SIGINT", ignore);
  }
}

/** Never cut to the width: a command must survive being copied. */
export const formatHint = (label: string, command: string): string => `  ${style.dim(`${label}:`)} ${command}`;

/** Whether there is a person to ask: keys come from a terminal, and output goes to one. */
export function hasTerminal(): boolean {
  return Boolean(process.stdin.isTTY && process.stdout.isTTY);
}

/** The width of standard output. A pipe or a file gets whole lines. */
export function outputColumns(): number {
  return process.stdout.isTTY ? process.stdout.columns || 80 : Number.POSITIVE_INFINITY;
}
