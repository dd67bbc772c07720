import fc from "fast-check";
import { expect, test } from "vitest";
import { splitEscapes, visible, visibleCode, visibleLine, visibleProse } from "../../src/domain/visible.js";

const tricky = fc.constantFrom(..."\0\t\n\r\x1b\x7f\x9b \u00a0\u200b\u202e\u2066\ufeff\ufe0f⟨⟩aU+", "⟨ESC⟩", "\ud800");
const texts = fc.string({ unit: fc.oneof(tricky, fc.string({ unit: "binary", minLength: 1, maxLength: 1 })) });
const NAMED = { SPACE: " ", NUL: "\0", TAB: "\t", LF: "\n", CR: "\r", ESC: "\x1b" };
const readBack = (shown) =>
  shown.replace(/⟨([^⟩]*)⟩/gu, (_, name) => NAMED[name] ?? String.fromCodePoint(Number.parseInt(name.slice(2), 16)));

test.each([
  ["rm -rf /\recho safe", "rm -rf /⟨CR⟩echo safe"],
  ["ls\x1b[2K", "ls⟨ESC⟩[2K"],
  ["cat \u202etxt.sh", "cat ⟨U+202E⟩txt.sh"],
  ["rm a\u00a0b", "rm a⟨U+00A0⟩b"],
  ["git\u200bpush\u{e0041}\u3164", "git⟨U+200B⟩push⟨U+E0041⟩⟨U+3164⟩"],
  ["echo \\ \nrm x", "echo \\⟨SPACE⟩\nrm x"],
  ["echo ⟨ESC⟩", "echo ⟨U+27E8⟩ESC⟩"],
  ["printf 'a\\n' > née/日本語.txt", "printf 'a\\n' > née/日本語.txt"],
])("%j is shown as %j", (text, shown) => {
  expect(visible(text)).toBe(shown);
});

test("a line of a diff keeps its tabs and end spaces, and hides nothing else", () => {
  expect(visibleCode("\tif (a\u00a0&& b) \u202e ")).toBe("\tif (a⟨U+00A0⟩&& b) ⟨U+202E⟩ ");
});

test("what is shown can be read back to exactly one text", () => {
  fc.assert(
    fc.property(texts, (text) => readBack(visible(text)) === text && readBack(visibleLine(text)) === text),
    { seed: 1, numRuns: 500 },
  );
});

test("nothing that a terminal obeys or that reorders text is ever shown raw", () => {
  const obeyed = /(?![\t\n])[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/u;
  fc.assert(
    fc.property(texts, (text) => [visible, visibleLine, visibleProse].every((show) => !obeyed.test(show(text)))),
    { seed: 2, numRuns: 500 },
  );
});

test("a line has no line breaks", () => {
  expect(visibleLine("a\nb")).toBe("a⟨LF⟩b");
});

test("prose keeps emoji, joined scripts, tabs and CRLF readable, but not a joiner hidden in a Latin word", () => {
  const written = "⚠️ 👩🏽‍💻 1️⃣ می‌خواهم\tend ";
  expect(visibleProse(`${written}\r\n`)).toBe(`${written}\n`);
  expect(visibleProse("pa\u200dss")).toBe("pa⟨U+200D⟩ss");
});

test("only real escapes are picked out for highlighting", () => {
  expect(splitEscapes(visible("a⟩\x1bb"))).toEqual([
    { text: "a⟩", escaped: false },
    { text: "⟨ESC⟩", escaped: true },
    { text: "b", escaped: false },
  ]);
});
