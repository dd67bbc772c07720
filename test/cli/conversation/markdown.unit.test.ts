import { stripVTControlCharacters } from "node:util";
import fc from "fast-check";
import { expect, test } from "vitest";
import { MarkdownStream } from "../../../src/cli/conversation/markdown.js";
import { textWidth } from "../../../src/cli/terminal/layout.js";

function draw(pieces: string[], columns = 40): string[] {
  const stream = new MarkdownStream();
  return [...pieces.flatMap((piece) => stream.push(piece, columns)), ...stream.end()];
}

const plain = (text: string): string[] => draw([text]).map(stripVTControlCharacters);

const MESSAGE = [
  "# Title",
  "Some **bold** 😀 and `code`.",
  "1. one\n\n   more of one",
  "2. two",
  "```sh\n# not a title\n\n**not bold**\n```",
  "| a | b |\n|---|---|\n| 1 | 2 |",
].join("\n\n");

test("headings, emphasis, lists, code and tables are drawn", () => {
  expect(plain(MESSAGE).join("\n").split("\n\n")).toEqual([
    "Title",
    "Some bold 😀 and code.",
    "1. one",
    "   more of one",
    "2. two",
    "```sh\n# not a title",
    "**not bold**\n```",
    "┌───┬───┐\n│ a │ b │\n├───┼───┤\n│ 1 │ 2 │\n└───┴───┘",
  ]);
});

test.each(["\n", "\r\n"])("a message with %j reads the same wherever the stream was cut", (lineEnd) => {
  const whole = MESSAGE.replaceAll("\n", lineEnd);
  fc.assert(
    fc.property(fc.uniqueArray(fc.nat(whole.length), { maxLength: 30 }), (cuts) => {
      const ends = [...cuts.sort((a, b) => a - b), whole.length];
      expect(draw(ends.map((end, index) => whole.slice(ends[index - 1] ?? 0, end)))).toEqual(draw([MESSAGE]));
    }),
    { seed: 1 },
  );
});

test("a finished block is final, and the growing one is visible", () => {
  const stream = new MarkdownStream();
  expect([stream.push("First.\n\nSec", 40), stream.unfinished]).toEqual([["First.", ""], ["Sec"]]);
});

test("a link shows where it leads", () => {
  expect(plain("[the docs](https://a.example/x)")).toEqual(["the docs (https://a.example/x)"]);
});

test("no text reaches the terminal as a control character, or runs past the edge", () => {
  const marks = ["\n", "\n\n", "```", "> ", "- ", "**", "`", "|", "---", "[a](", ")", "<b>", "    ", "long".repeat(12)];
  const controls = ["\x1b[2J", "\x1b]8;;x\x07", "\x1b_G", "\x9b", "\r", "\b", "&#27;", "&#x1b;[2J", "\u202e"];
  fc.assert(
    fc.property(fc.array(fc.constantFrom(...marks, ...controls), { maxLength: 40, size: "max" }), (pieces) => {
      for (const row of draw(pieces)) {
        // biome-ignore lint/suspicious/noControlCharactersInRegex: only the renderer's own styles may be there
        const unstyled = row.replace(/\x1b\[[\d;]*m/g, "");
        expect(unstyled).not.toMatch(/\p{C}/u);
        expect(textWidth(unstyled)).toBeLessThanOrEqual(40);
      }
    }),
    { seed: 2, numRuns: 300 },
  );
});

test.each([
  ["quotes", `${">".repeat(5000)} deep`],
  ["lists", `${"- ".repeat(3000)}deep`],
  ["emphasis", `${"*a ".repeat(2500)}deep${" a*".repeat(2500)}`],
  ["stars", `${"*".repeat(7000)}deep${"*".repeat(7000)}`],
  ["links", `${"[".repeat(3000)}deep${"](a)".repeat(3000)}`],
])("%s nested without end are still shown", (_, text) => {
  expect(plain(text).join("")).toContain("deep");
});

test("the address that a reference or a footnote stands for is shown", () => {
  const text = "See [this][1].\n\n[1]: https://example.com/a\n[^2]: Twice.\n\n```\n[x]: code\n```";
  expect(plain(text).join("\n")).toBe(text);
});
