import { EventEmitter } from "node:events";
import fc from "fast-check";
import { expect, test } from "vitest";
import { createInputParser } from "../../../src/cli/terminal/keyboard.js";
import { choose, editLine, formatLine } from "../../../src/cli/terminal/prompts.js";

const key = (name) => ({ kind: "key", name, sequence: expect.any(String) });
const parseAll = (...chunks) => chunks.flatMap(createInputParser());

test("a letter is a key only when it arrives alone", () => {
  expect(parseAll("y")).toEqual([key("y")]);
  expect(parseAll("yes")).toEqual([{ kind: "text", text: "yes" }]);
  expect(parseAll("y\ry\r")).toEqual([{ kind: "text", text: "y\ny" }, key("enter")]);
  expect(parseAll("\x1by")).toEqual([key("unknown")]);
});

test("Alt-Enter is one key, and neither Escape nor Enter", () => {
  expect(parseAll("\x1b\r")).toEqual([{ kind: "key", name: "unknown", sequence: "\x1b\r" }]);
});

test("a marked paste is text, however it is cut into chunks", () => {
  fc.assert(
    fc.property(fc.array(fc.constantFrom("y", "a", "\r", "yy")), fc.nat(6), (pieces, cut) => {
      const end = "\x1b[201~";
      const inputs = parseAll("\x1b[200~", ...pieces, end.slice(0, cut), end.slice(cut));
      expect(inputs).toEqual([{ kind: "text", text: pieces.join("").replaceAll("\r", "\n") }]);
    }),
    { seed: 4 },
  );
});

test("Ctrl-C gets through a paste that never ends", () => {
  expect(parseAll("\x1b[200~abc", "\x03").at(-1)).toEqual(key("ctrl-c"));
});

test.each([
  ["\x1b[D\x1b[DX", "rm -rf buiXld"],
  ["\x17dist", "rm -rf dist"],
  ["\x01\x1b[3~\x1b[3~ls\x05/😀\x7f", "ls -rf build/"],
  ["\x15pwd", "pwd"],
  ["\x01\x06\x06\x0b", "rm"],
  ["\x1b[A\x1bOP", "rm -rf build"],
])("typing %j in the line editor gives %j", (typed, expected) => {
  const { before, after } = parseAll(typed).reduce(editLine, { before: "rm -rf build", after: "" });
  expect(before + after).toBe(expected);
});

test("the line editor shows hidden characters escaped, and the cursor where it is", () => {
  const rows = formatLine({ before: "a\u202eb ", after: "cd" }, 80, (text) => `[${text}]`);
  expect(rows).toEqual(["a⟨U+202E⟩b [c]d "]);
});

test.each([
  [["a"], "all", ""],
  [["a", "\r"], "all", ""],
  [["a", "c"], "nothing", "ac"],
  [["o"], "nothing", "o"],
])("where messages are typed too, the keys %j choose %s", async (keys, chosen, message) => {
  const writing = new AbortController();
  let written = "";
  const keyboard = new EventEmitter().on("unused", ({ name }) => {
    written += name;
    writing.abort();
  });
  const context = { keyboard, screen: { columns: 80, ask() {} }, signal: writing.signal };
  const choice = choose(context, "", [{ key: "a", label: "approve all", value: "all" }]).catch(() => "nothing");
  for (const input of parseAll(...keys)) {
    keyboard.emit("input", input);
    await new Promise(setImmediate);
  }
  expect([await choice, written]).toEqual([chosen, message]);
});
