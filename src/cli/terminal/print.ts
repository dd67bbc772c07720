/** What a command reports. Pass untrusted text through `visible` first. */
export function print(text = ""): void {
  process.stdout.write(`${text}\n`);
}

/** Hints and errors, kept out of what a script captures. */
export function note(text: string): void {
  process.stderr.write(`${text}\n`);
}

// JSON.stringify leaves these raw, and a terminal would obey them.
const OBEYED = /[\u007f-\u009f\u061c\u200b-\u200f\u2028-\u202e\u2060-\u2069\ufeff]/g;

export function jsonOf(value: unknown, indent?: number): string {
  return JSON.stringify(value, null, indent).replace(
    OBEYED,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

export function printJson(value: unknown): void {
  print(jsonOf(value, 2));
}
