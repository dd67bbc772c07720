// Turns what a command printed into the text that a terminal would show.
import Anser from "anser";
import { drawScreen, TERMINAL_TOKEN } from "../../domain/terminal-screen.js";

export interface Span {
  text: string;
  /** Class names. The theme gives each colour a shade that can be read on any of its backgrounds. */
  style: string;
}

// biome-ignore-start lint/suspicious/noControlCharactersInRegex: these are what a terminal acts on.
const CONTROL = /^[\r\n\b\x07\x1b]/;
/** A sequence whose rest has not come yet. */
const UNFINISHED = /\x1b\[[0-?]*$/;
// biome-ignore-end lint/suspicious/noControlCharactersInRegex: see above.

/** A style's mark is the character this far above its place in the list. Blanks and line ends lie below. */
const FIRST_MARK = 0x100;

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
    const names = [fg && nameColour(fg), bg && `on-${nameColour(bg)}`, ...[...new Set(decorations)].sort()];
    return names.flatMap((name) => (name ? `ansi-${name}` : [])).join(" ");
  }
}

/** The screen is drawn twice: with the text, and with the mark of each character's style in its place. */
export function drawOutput(written: string): Span[] {
  const output = written.replace(UNFINISHED, "");
  const state = new Styles();
  const places = new Map([["", 0]]);
  let place = 0;
  const marked = output.replace(TERMINAL_TOKEN, (token, parameters: string, command?: string) => {
    if (command === "m" && /^[\d;]*$/.test(parameters)) {
      const style = state.apply(parameters);
      place = places.get(style) ?? places.size;
      places.set(style, place);
    }
    return CONTROL.test(token) ? token : String.fromCharCode(FIRST_MARK + place).repeat(token.length);
  });
  const [text, styles] = [drawScreen(output), [...places.keys()]];
  return [...drawScreen(marked).matchAll(/(.)\1*/gs)].map(({ 0: marks, index }) => ({
    text: text.slice(index, index + marks.length),
    style: styles[marks.charCodeAt(0) - FIRST_MARK] ?? "",
  }));
}
