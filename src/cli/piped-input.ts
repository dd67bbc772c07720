// What `cat log | holdfast run "why?"` adds to its task.

import { once } from "node:events";
import { fstatSync, readlinkSync } from "node:fs";
import { LIMITS } from "../domain/limits.js";
import type { Attachment } from "../domain/schemas.js";
import { drawScreen } from "../domain/terminal-screen.js";
import { formatDuration } from "../domain/text.js";
import { listOpenFiles } from "../os/processes.js";
import { readAtMost, readMessage, toAttachment } from "./input.js";
import { note } from "./terminal/print.js";

const NOTE_AFTER_MS = 2000;
/** A log may hold a few bytes that are not UTF-8, and is text all the same. */
const MAX_INVALID_SHARE = 0.1;

export interface Task {
  message: string;
  /** Piped input that is not text. */
  attachment?: Attachment;
  /** Whether standard input was used, so that keys must come from elsewhere. */
  piped: boolean;
}

/** The words, and then whatever standard input holds. A last `-` says that input will come, however late. */
export async function readTask(words: string[], isInputTaken: boolean): Promise<Task> {
  if (words.length === 1 && words[0] === "-") return { message: await readMessage(words, "The task"), piped: true };
  const isPromised = words.at(-1) === "-";
  const message = await readMessage(isPromised ? words.slice(0, -1) : words, "The task");
  const bytes = isInputTaken ? Buffer.alloc(0) : await readPipedBytes(isPromised);
  if (bytes.length === 0) return { message, piped: false };

  const text = (await import("../os/text.js")).decodeText(bytes);
  if (text.includes("\0") || text.split("\ufffd").length - 1 > text.length * MAX_INVALID_SHARE) {
    const attachment = toAttachment("stdin", bytes);
    note(`Standard input is not UTF-8 text, so it is attached as a file (${attachment.media_type}).`);
    return { message, attachment, piped: true };
  }
  const content = asShown(text).trimEnd();
  return { message: content ? `${message}\n\n<stdin>\n${content}\n</stdin>` : message, piped: true };
}

/** Without colours, and with only the last frame of a progress line. */
const asShown = (text: string): string => drawScreen(text.includes("\n") ? text : text.replaceAll("\r", "\n"));

async function readPipedBytes(isPromised: boolean): Promise<Buffer> {
  if (!isPromised && (process.stdin.isTTY || !(await hasInputInTime()))) return Buffer.alloc(0);
  const slow = setTimeout(note, NOTE_AFTER_MS, "Reading standard input until it ends.");
  return readAtMost(process.stdin, LIMITS.cli.standardInputBytes, "Standard input").finally(() => clearTimeout(slow));
}

/** Scripts and CI often hand on a standard input that stays open and says nothing. */
async function hasInputInTime(): Promise<boolean> {
  const stats = fstatSync(0);
  // A person at a terminal sees the note, and has Ctrl-C.
  if (stats.isFIFO() ? process.stderr.isTTY || isOwnPipeline() : !stats.isSocket()) return true;
  // A shell joins commands by a pipe. A socket is what a parent program leaves open without meaning to.
  const waitMs = stats.isFIFO() ? LIMITS.cli.silentPipeMs : LIMITS.cli.silentSocketMs;
  try {
    await once(process.stdin, "readable", { signal: AbortSignal.timeout(waitMs) });
    return true;
  } catch (error) {
    if (!(error instanceof Error && error.name === "AbortError")) throw error;
    process.stdin.destroy();
    note(
      `Standard input stayed silent for ${formatDuration(waitMs)}, so the task goes without it. To wait for it, end the command with -; to skip this wait, add </dev/null.`,
    );
    return false;
  }
}

/** A shell keeps neither end of the pipe in `make | holdfast run`, unlike a parent that hands one on. Only Linux tells. */
function isOwnPipeline(): boolean {
  const ofParent = listOpenFiles(process.ppid);
  return Boolean(ofParent?.length && !ofParent.includes(readlinkSync("/proc/self/fd/0")));
}
