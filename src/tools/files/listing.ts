import { LIMITS } from "../../domain/limits.js";

const ROOM_FOR_NOTES = 1000;

/** The lines of a result, kept within what the model reads at once. */
export class Listing {
  private readonly lines: string[] = [];
  private chars = 0;
  /** Whether a line has been turned away. */
  overflowed = false;

  constructor(private readonly maxLines: number) {}

  get length(): number {
    return this.lines.length;
  }

  /** Returns false, and keeps nothing more, once the result is full. */
  add(line: string): boolean {
    this.chars += line.length + 1;
    this.overflowed ||=
      this.lines.length >= this.maxLines || this.chars > LIMITS.executions.resultChars - ROOM_FOR_NOTES;
    if (!this.overflowed) this.lines.push(line);
    return !this.overflowed;
  }

  text({ ifEmpty, notes = [] }: { ifEmpty: string; notes?: readonly (string | false)[] }): string {
    const body = this.lines.length > 0 ? this.lines : [ifEmpty];
    return [...body, ...notes.flatMap((note) => (note ? `[${note}]` : []))].join("\n");
  }
}

/** A name on one line, so that a file cannot pose as several results. */
export const oneLine = (path: string): string => (/\p{Cc}/u.test(path) ? JSON.stringify(path) : path);
