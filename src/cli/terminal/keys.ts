/** One key, such as `y`, `enter` or `ctrl-c`, or text that arrived in one piece. Only a key answers a prompt. */
export type Input = { kind: "key"; name: string } | { kind: "text"; text: string };

const PASTE_START = "\x1b[200~";
const PASTE_END = "\x1b[201~";

const KEY_NAMES: Record<string, string> = {
  "\r": "enter",
  "\n": "enter",
  "\x7f": "backspace",
  "\b": "backspace",
  "\x1b": "escape",
  "\x1b[C": "right",
  "\x1bOC": "right",
  "\x1b[D": "left",
  "\x1bOD": "left",
  "\x1b[H": "home",
  "\x1bOH": "home",
  "\x1b[1~": "home",
  "\x1b[F": "end",
  "\x1bOF": "end",
  "\x1b[4~": "end",
  "\x1b[3~": "delete",
};

// An escape sequence, a control key, or a run of text. A line break counts as text unless it comes last.
const TOKEN =
  // biome-ignore lint/suspicious/noControlCharactersInRegex: control characters are what a terminal sends
  /(\x1b(?:\[[0-?]*[ -/]*[@-~]|O?[ -~])?|[\r\n]$|[\0-\x08\x0b\x0c\x0e-\x1f\x7f])|(?:[^\0-\x1f\x7f]|\t|[\r\n](?!$))+/gu;

const textOf = (text: string): Input => ({ kind: "text", text: text.replace(/\r\n?/g, "\n") });

function inputsOf(typed: string): Input[] {
  const alone = [...typed].length === 1;
  return [...typed.matchAll(TOKEN)].map(([token, control]) => {
    if (!control) return alone ? { kind: "key", name: token } : textOf(token);
    const letter = String.fromCharCode(control.charCodeAt(0) + 96);
    return { kind: "key", name: KEY_NAMES[control] ?? (control.length === 1 ? `ctrl-${letter}` : "unknown") };
  });
}

/** Turns what a terminal sends into inputs. A paste may span any number of chunks. */
export function createInputParser(): (chunk: string) => Input[] {
  let pasted: string | undefined;
  return function parse(chunk): Input[] {
    if (pasted === undefined) {
      const start = chunk.indexOf(PASTE_START);
      if (start < 0) return inputsOf(chunk);
      pasted = "";
      return [...inputsOf(chunk.slice(0, start)), ...parse(chunk.slice(start + PASTE_START.length))];
    }
    // A paste whose end was lost must not swallow Ctrl-C.
    const text = chunk === "\x03" ? pasted + PASTE_END + chunk : pasted + chunk;
    const end = text.indexOf(PASTE_END);
    pasted = end < 0 ? text : undefined;
    return end < 0 ? [] : [textOf(text.slice(0, end)), ...parse(text.slice(end + PASTE_END.length))];
  };
}
