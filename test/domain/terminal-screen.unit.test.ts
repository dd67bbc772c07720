import xterm from "@xterm/headless";
import fc from "fast-check";
import { expect, test } from "vitest";
import { splitOutput, TerminalScreen } from "../../src/domain/terminal-screen.js";

function draw(output: string, pieceChars = 3): string {
  const screen = new TerminalScreen();
  for (const piece of splitOutput(output, pieceChars)) screen.write(piece);
  return screen.text;
}

test.each([
  ["10%\r20%\r100%\n", "100%\n"],
  ["one\r\ntwo\r\r\n", "one\ntwo\n"],
  ["wait |\b/\b-\bok", "wait ok"],
  ["a: 1\nb: 1\n\x1b[2A\x1b[2Ka: 2\n\x1b[2Kb: 2\n", "a: 2\nb: 2\n"],
  ["\x1b[?25l\x1b[1;31mred\x1b(B\x1b[m\x07\ttab é🙂", "red\ttab é🙂"],
  ["\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x07", "link"],
  ["error\n\x1b[H\x1b[2J\x1b[3Jagain\x1b[Hfixed", "error\nfixed"],
  ["🙂 go\rx", "x go"],
  ["\x1b]0;never ends\nkept", "0;never ends\nkept"],
])("%j reads as %j", (output, shown) => expect(draw(output)).toBe(shown));

test("long lines and many lines lose nothing, and jumps of the cursor add little", () => {
  const text = `${"x".repeat(7000)}\n${"line\n".repeat(3000)}`;
  expect(draw(text.replaceAll("\n", "\r\n"), 1000)).toBe(text);
  const jumps = "\x1b[999999999C\x1b[999999999Bx\n".repeat(20_000);
  expect(draw(jumps, 1000).length).toBeLessThan(2 * jumps.length);
});

test("any redraw leaves what xterm shows", async () => {
  const controls = ["A", "2A", "B", "3C", "2D", "E", "F", "G", "4G", "K", "1K", "2K", "J", "32m"].map(
    (it) => `\x1b[${it}`,
  );
  const piece = fc.constantFrom("a", "bcd", "e f g", "\r", "\n", "\r\n", "\b", "\x1b7", "\x1b8", ...controls);
  const trim = (lines: string[]) =>
    lines
      .map((line) => line.trimEnd())
      .join("\n")
      .trimEnd();
  const property = fc.asyncProperty(fc.array(piece, { maxLength: 40, size: "max" }), async (pieces) => {
    const terminal = new xterm.Terminal({ cols: 210, rows: 45, convertEol: true, allowProposedApi: true });
    await new Promise<void>((resolve) => terminal.write(pieces.join(""), resolve));
    const lines = Array.from(
      { length: 45 },
      (_, row) => terminal.buffer.active.getLine(row)?.translateToString() ?? "",
    );
    terminal.dispose();
    expect(trim(draw(pieces.join("")).split("\n"))).toBe(trim(lines));
  });
  await fc.assert(property, { seed: 18, numRuns: 300 });
});
