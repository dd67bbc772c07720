import headless from "@xterm/headless";
import fc from "fast-check";
import { expect, test } from "vitest";
import { drawOutput } from "../../src/web/session/terminal.js";

const drawText = (output: string): string =>
  drawOutput(output)
    .map(({ text }) => text)
    .join("");

test.for([
  ["\x1b[31mred\x1b[0m plain", ["ansi-red", ""]],
  ["\x1b[1;92ma\x1b[22mb\x1b[mc", ["ansi-green ansi-bold", "ansi-green", ""]],
  ["\x1b[1ma\x1b[1ma\x1b[22mb", ["ansi-bold", ""]],
  ["\x1b[38;5;27ma\x1b[38;2;255;0;200mb\x1b[90mc", ["ansi-blue", "ansi-magenta", "ansi-grey"]],
  ["\x1b[30;43ma", ["ansi-plain ansi-on-yellow"]],
  ["\x1b[36ma\x1b[K\x1b[?25la\x1b(B", ["ansi-cyan"]],
] as const)("%j has the styles %j", ([output, styles]) => {
  expect(drawOutput(output).map(({ style }) => style)).toEqual(styles);
});

test("a link shows its label, a cut sequence waits for its rest, and a cleared screen stays above", () => {
  expect(drawText("\x1b]8;;https://example.invalid\x07label\x1b]8;;\x1b\\ \x1b[3")).toBe("label ");
  expect(drawText("a\x1b[2J\x1b[H\x1b]0;title\x07😀")).toBe("a\n😀");
});

test("each character keeps the colour that it has in a terminal, however lines are redrawn", async () => {
  const controls = ["K", "1K", "2K", "G", "A", "2B", "2D", "3C", "J", "31m", "32m", "m"].map((it) => `\x1b[${it}`);
  const piece = fc.constantFrom("a", "bc", "100%", "\n", "\r", "\b", ...controls);
  const styles = { [-1]: "", 1: "ansi-red", 2: "ansi-green" };
  const property = fc.asyncProperty(fc.array(piece, { maxLength: 25, size: "max" }), async (pieces) => {
    const terminal = new headless.Terminal({ cols: 110, rows: 55, convertEol: true, allowProposedApi: true });
    await new Promise<void>((resolve) => terminal.write(pieces.join(""), resolve));
    const lines = Array.from({ length: 55 }, (_, row) => terminal.buffer.active.getLine(row));
    const expected = lines.flatMap((line) =>
      [...line.translateToString(true).matchAll(/\S/g)].map(
        (it) => it[0] + styles[line.getCell(it.index).getFgColor()],
      ),
    );
    terminal.dispose();
    const spans = drawOutput(pieces.join(""));
    expect(spans.flatMap(({ text, style }) => text.match(/\S/g)?.map((it) => it + style) ?? [])).toEqual(expected);
  });
  await fc.assert(property, { seed: 19, numRuns: 200 });
});
