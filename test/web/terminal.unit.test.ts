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

test("a link shows its label, a cut sequence waits for its rest, and other controls stay in the text", () => {
  expect(drawText("\x1b]8;;https://example.invalid\x07label\x1b]8;;\x1b\\ \x1b[3")).toBe("label ");
  expect(drawText("a\x1b[2J\x1b]0;title\x07😀")).toBe("a\x1b[2J\x1b]0;title\x07😀");
  expect(drawText("ab\x1b[999999999G\x1b[999999999Ac")).toBe("abc");
});

test("redrawn lines read as they do in a terminal", async () => {
  const pieces = [
    "a",
    "bc",
    "100%",
    "\n",
    "\r\n",
    "\r",
    "\b",
    "\x1b[K",
    "\x1b[1K",
    "\x1b[2K",
    "\x1b[G",
    "\r\x1b[A",
    "\r\x1b[2A",
    "\x1b[32m",
  ];
  const tidy = (text: string): string => text.replace(/ +$/gm, "").trimEnd();
  const outputs = fc.array(fc.constantFrom(...pieces), { maxLength: 25, size: "max" }).map((it) => it.join(""));
  const property = fc.asyncProperty(outputs, async (output) => {
    const terminal = new headless.Terminal({ cols: 120, rows: 30, convertEol: true, allowProposedApi: true });
    await new Promise<void>((resolve) => terminal.write(output, resolve));
    const lines = Array.from({ length: 30 }, (_, row) => terminal.buffer.active.getLine(row)?.translateToString());
    terminal.dispose();
    expect(tidy(drawText(output))).toBe(tidy(lines.join("\n")));
  });
  await fc.assert(property, { seed: 19, numRuns: 200 });
});
