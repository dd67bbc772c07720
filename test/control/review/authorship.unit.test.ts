import { expect, test } from "vitest";
import { hasOtherAuthor } from "../../../src/control/review/authorship.js";

const command = { from: 3100, to: 3200 };
const tool = (path, before, after, from = 5100) => ({ from, to: from + 10, path, versions: { before, after } });

test.each([
  ["while a command ran", [3150.5], [command], false],
  ["in a command's last millisecond", [3200.9], [command], false],
  ["a kernel's tick before a command", [3090.5], [command], false],
  ["in the whole second before a command, on a coarse file system", [2000], [command], false],
  ["before the turn, in a directory that a command moved", [500.5], [command], false],
  [
    "by a tool under another name, and moved by a command",
    [2105.5],
    [tool("old/a", "absent", "2", 2100), command],
    false,
  ],
  ["by a command and then by a tool", [5105.5], [command, tool("dir/a", "x", "2")], false],
  ["by a tool that spelled it differently", [5105.5], [tool("Dir/A", "1", "2")], false],
  ["well before a command", [3000.5], [command], true],
  ["after a command", [3201.5], [command], true],
  ["before a command, as an earlier snapshot saw", [2500.5, 3150.5], [command], true],
  ["while a tool wrote another file", [5105.5], [tool("dir/ab", "1", "2")], true],
  ["before a tool edited it", [5105.5], [tool("dir/a", "x", "2")], true],
  ["after a tool edited it, with no time on record", [], [command, tool("dir/a", "1", "x")], true],
  ["in a turn before the only command", [], [{ from: 9500, to: 9600 }], true],
])("a file changed %s is put down to the right author", (_when, changeTimes, writes, expected) => {
  const file = { path: "dir/a", span: { from: 1000, to: 9000 }, before: "1", after: "2", changeTimes };
  expect(hasOtherAuthor(file, writes)).toBe(expected);
});
