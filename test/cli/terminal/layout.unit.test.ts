import fc from "fast-check";
import { expect, test } from "vitest";
import { clip, formatTable, splitRows, textWidth } from "../../../src/cli/terminal/layout.js";

const lines = fc.string({ unit: fc.constantFrom(..."ab  é日😀", "e\u0301", "⟨ESC⟩"), maxLength: 80 });

test("rows lose nothing of a line and never overflow", () => {
  fc.assert(
    fc.property(lines, fc.integer({ min: 2, max: 30 }), (line, columns) => {
      const rows = splitRows(line, columns);
      expect(rows.join("")).toBe(line);
      expect(rows.filter((row) => textWidth(row) > columns || !row.isWellFormed())).toEqual([]);
    }),
    { seed: 3 },
  );
});

test("a row ends after a word where it can, and not inside an escape", () => {
  expect(splitRows("hello brave world", 13)).toEqual(["hello brave ", "world"]);
  expect(splitRows("abcdefg⟨ESC⟩", 10)).toEqual(["abcdefg", "⟨ESC⟩"]);
});

test("clipping counts wide characters twice", () => {
  expect(clip("日本語です", 7)).toBe("日本語…");
  expect(clip("short", 5)).toBe("short");
});

test("a table escapes its cells, clips its last column, and becomes blocks when narrow", () => {
  const rows = [["aex_1", "one\x1b[2J and a good deal more"]];
  expect(formatTable(["ID", "TASK"], rows, 24).at(-1)).toBe("aex_1  one⟨ESC⟩[2J and …");
  expect(formatTable(["ID", "TASK"], rows, 15)).toEqual(["ID    aex_1", "TASK  one⟨ESC⟩…"]);
});
