// Turns what a command printed into the text that a terminal would show.
import Anser from "anser";

export interface Span {
  text: string;
  /** Class names. The theme gives each colour a shade that can be read on any of its backgrounds. */
  style: string;
}

/** A hole is a place that was erased or skipped. */
type Cells = (Span | undefined)[];

const BLANK = { text: " ", style: "" };
const LINE_END = { text: "\n", style: "" };

// biome-ignore-start lint/suspicious/noControlCharactersInRegex: these are what a terminal acts on.
const TOKEN = new RegExp(
  [
    /\x1b\[(?<parameters>[\d;:]*)(?<command>[mKGA])/,
    // Modes, character sets, the ends of a link, and a sequence whose rest has not come yet.
    /(?<unseen>\x1b(?:\[\?[\d;]+[hl]|\(B|\]8;[^\x07\x1b\n]*(?:\x07|\x1b\\)|\[[\d;:]*$))/,
    /./,
  ]
    .map(({ source }) => source)
    .join("|"),
  "gsu",
);
// biome-ignore-end lint/suspicious/noControlCharactersInRegex: see above.

/** Around the colour wheel, 60° apart. */
const HUES = ["red", "yellow", "green", "cyan", "blue", "magenta"];
const MIN_CHROMA = 40;

/** `rgb` is as in "187, 0, 0". */
function nameColour(rgb: string): string {
  const [red = 0, green = 0, blue = 0] = rgb.split(",").map(Number);
  const brightest = Math.max(red, green, blue);
  if (brightest - Math.min(red, green, blue) < MIN_CHROMA) return brightest > 60 && brightest < 180 ? "grey" : "plain";
  const sixths = (Math.atan2(Math.sqrt(3) * (green - blue), 2 * red - green - blue) / Math.PI) * 3;
  return HUES.at(Math.round(sixths)) ?? "plain";
}

class Styles extends Anser {
  declare decorations: string[];

  /** The style after one more `ESC [ parameters m`. */
  apply(parameters: string): string {
    const { fg, bg, decorations } = this.processChunk(`${parameters}m`, { json: true }, true);
    // Anser counts each "bold", and a terminal does not.
    this.decorations = [...new Set(this.decorations)];
    const names = [fg && nameColour(fg), bg && `on-${nameColour(bg)}`, ...new Set(decorations)];
    return names.flatMap((name) => (name ? `ansi-${name}` : [])).join(" ");
  }
}

/** Acts on colours and on the redrawing of lines. Any other control stays in the text, to be written out. */
export function drawOutput(output: string): Span[] {
  const styles = new Styles();
  const lines: Cells[] = [[]];
  let [row, column, style] = [0, 0, ""];
  for (const { 0: text, groups: { parameters = "", command, unseen } = {} } of output.matchAll(TOKEN)) {
    const cells = lines[row] ?? [];
    const count = Number.parseInt(parameters, 10) || 0;
    if (command === "m") style = parameters.includes(":") ? style : styles.apply(parameters);
    else if (command === "K" && count === 1) cells.fill(undefined, 0, column + 1);
    else if (command === "K") cells.length = count === 0 ? Math.min(column, cells.length) : 0;
    else if (command === "G") column = Math.min(Math.max(0, count - 1), cells.length);
    else if (command === "A") {
      row = Math.max(0, row - (count || 1));
      column = Math.min(column, lines[row]?.length ?? 0);
    } else if (text === "\n") {
      lines[++row] ??= [];
      column = 0;
    } else if (text === "\r") column = 0;
    else if (text === "\b") column = Math.max(0, column - 1);
    else if (!unseen) cells[column++] = { text, style };
  }
  return joinCells(lines.flatMap((cells) => [...cells, LINE_END]).slice(0, -1));
}

function joinCells(cells: Cells): Span[] {
  const spans: Span[] = [];
  for (const cell of cells) {
    const { text, style } = cell ?? BLANK;
    const last = spans.at(-1);
    if (last?.style === style) last.text += text;
    else spans.push({ text, style });
  }
  return spans;
}
