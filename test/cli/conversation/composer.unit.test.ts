import { expect, test, vi } from "vitest";
import { Composer } from "../../../src/cli/conversation/composer.js";
import { createInputParser } from "../../../src/cli/terminal/keyboard.js";
import { tempDir } from "../../support/temp-dir.js";

const UP = "\x1b[A";
const paste = (text: string): string => `\x1b[200~${text}\x1b[201~`;

function open(history: string[] = []) {
  const sent: string[] = [];
  const composer = new Composer({ history, onSubmit: (message) => sent.push(message), redraw() {} });
  const parse = createInputParser();
  function type(...chunks: string[]): string[] {
    for (const input of chunks.flatMap(parse)) composer.take(input);
    return sent;
  }
  return { composer, type };
}

test.each([
  ["Alt-Enter", ["a", "\x1b\r", "b"], "a\nb"],
  ["Ctrl-J", ["a", "\n", "b"], "a\nb"],
  ["a backslash before Enter", ["a", "\\", "\r", "b"], "a\nb"],
  ["a paste with CRLF and a tab", [paste("all:\r\n\tmake\r\n"), "b"], "all:\n\tmake\nb"],
  ["a long paste", ["a ", paste("x\t$&\r".repeat(5000)), "b"], `a ${"x\t$&\n".repeat(5000)}b`],
  ["a pasted escape sequence", [paste("\x1b[31mred\x9b")], "⟨ESC⟩[31mred⟨U+009B⟩"],
  ["keys that arrive together", ["main", ".ts"], "main.ts"],
])("%s makes one message", (_, chunks, message) => {
  expect(open().type(...chunks, "\r")).toEqual([message]);
});

test("Up brings back an earlier message as it was", () => {
  expect(open(["first", "second\n\tline"]).type(UP, "\r")).toEqual(["second\n\tline"]);
});

test("a cleared message comes back with Up", () => {
  const { composer, type } = open();
  type("half a thought");
  composer.clear();
  expect(type(UP, "\r")).toEqual(["half a thought"]);
});

test("Tab offers no file whose name holds an escape sequence", async () => {
  const { composer, type } = open();
  composer.setCompletions([], tempDir({ "note-a": "", "note-b": "", "note-\x1b[2J": "" }));
  type("see note", "\t");
  await vi.waitFor(() => expect(composer.render(80).join()).toContain("note-b"));
  expect(composer.render(80).join()).not.toContain("[2J");
});

test("Tab completes a path after @", async () => {
  const { composer, type } = open();
  composer.setCompletions([], tempDir({ "README.md": "" }));
  type("see @REA", "\t");
  await vi.waitFor(() => expect(composer.render(80).join()).toContain("see @README.md"));
});

test("a window of any width can show wide characters", () => {
  const { composer, type } = open();
  type("世界😀");
  for (let columns = 1; columns < 12; columns++) expect(composer.render(columns).join()).toContain("世");
});
