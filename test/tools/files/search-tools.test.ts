import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { toolRig } from "./rig.js";

const LINES = ["a heron", "an Egret", "herons: 12", "x = {a}[0]", "Array<T> a-b.c", "é 🙂 a|b"];

test.each([
  ["heron|Egret", [1, 2, 3]],
  ["(?i)EGRET$", [2]],
  ["\\<heron\\>", [1]],
  ["Array\\<T\\>", [5]],
  ["\\Aheron|t\\z", [2, 3]],
  ["s\\:[[:space:]]+[[:digit:]]{,2}$", [3]],
  ["(?P<bird>her)on(?!s)", [1]],
  ["= {a}\\[0]", [4]],
  ["[]\\>]", [4, 5]],
  ["\\Q{a}[\\E", [4]],
  [" [\\w-.]{5}$", [1, 2, 5]],
  ["^\\p{L} . ", [4, 6]],
  ["\\x{1F642}", [6]],
  ["a\\|b", [6]],
  ["(r)\\1", [5]],
  ["(?i).*?HERON$|^x", [1, 4]],
])("the regular expression %s finds the lines %j", async (pattern, numbers) => {
  expect(await toolRig({ f: LINES.join("\r\n") }).use("grep", { pattern, regex: true })).toBe(
    numbers.map((number) => `f:${number}:${LINES[number - 1]}`).join("\n"),
  );
});

test("a pattern that is not valid, or was written for another mode, is explained", async () => {
  const { use } = toolRig({ f: "heron" });
  expect(await use("grep", { pattern: "f(", regex: true })).toMatch(/^Error: .*\(Unterminated group\)/);
  expect(await use("grep", { pattern: "heron|egret" })).toContain("set `regex`");
  expect(await use("grep", { pattern: "heron\\|egret", regex: true })).toContain("write `|`");
});

test("lines keep their numbers in a long file, and no pattern can test a secret's letters", async () => {
  const files = { long: `${"filler\n".repeat(50_000)}heron\n`, notes: "key hunter2-hunter2" };
  const { use } = toolRig(files, () => ({ masked: { KEY: "hunter2-hunter2" } }));
  expect(await use("grep", { pattern: "^her", regex: true })).toBe("long:50001:heron");
  expect(await use("grep", { pattern: "key hu", regex: true })).toBe("No matches.");
});

test("files that are searched together keep their own names, line numbers and counts", async () => {
  const text = (n: number) => `${"filler\n".repeat(n * 400)}heron\negret`;
  const { use } = toolRig(Object.fromEntries(Array.from({ length: 20 }, (_, n) => [`f${n + 10}`, text(n)])));
  const grep = (more: object) => use("grep", { pattern: "heron|egret", regex: true, ...more });
  const each = (line: (n: number) => string) => Array.from({ length: 20 }, (_, n) => line(n)).join("\n");
  expect(await grep({ pattern: "^e" })).toBe(each((n) => `f${n + 10}:${n * 400 + 2}:egret`));
  expect(await grep({ output_mode: "count" })).toBe(each((n) => `f${n + 10}:2`));
  expect(await grep({ output_mode: "count", max_count: 2 })).toMatch(/^f10:2\nf11:2\n\[There are more/);
});

test("a long line is shown around its match, whatever the pattern starts with", async () => {
  const { use } = toolRig({ f: `${"x".repeat(5000)} heron` });
  expect(await use("grep", { pattern: ".*heron.*", regex: true })).toMatch(/^f:1:…x+ heron$/);
});

function linkedRig(links: Record<string, string>, overrideScope?) {
  const files = {
    "docs/guides/a.md": "heron",
    "docs/guides/.env": "heron",
    "web/index.md": "",
    "../outer/b.md": "heron",
  };
  const rig = toolRig(files, overrideScope);
  for (const [path, target] of Object.entries(links)) symlinkSync(target, join(rig.workspaceDir, path));
  return rig;
}

test("glob, grep and ls go through a link that stays in the workspace, and grep reads each file once", async () => {
  const { use } = linkedRig({ "web/guides": "../docs/guides", "web/also.md": "../docs/guides/a.md" });
  expect(await use("glob", { pattern: "web/guides/*.md" })).toBe("web/guides/a.md");
  expect(await use("glob", { pattern: "**/a.md" })).toBe("docs/guides/a.md\nweb/guides/a.md");
  expect(await use("ls", { path: "web/guides" })).toContain("a.md (5 bytes)");
  expect(await use("grep", { pattern: "heron", glob: "*.md" })).toBe("docs/guides/a.md:1:heron");
  expect(await use("grep", { pattern: "heron", glob: "web/guides/*.md" })).toBe("web/guides/a.md:1:heron");
  expect(await use("grep", { pattern: "heron", glob: "*.md", path: "web" })).toBe("web/also.md:1:heron");
});

test("a search ends at a cycle, and follows no link out of the workspace or into .git", async () => {
  const links = {
    "web/up": "..",
    "web/loop": "loop",
    "web/docs": "../docs",
    "docs/web": "../web",
    "web/git": "../.git",
  };
  const { use } = linkedRig({ ...links, "web/out": "../../outer", "web/b.txt": "../../outer/b.md" });
  expect(await use("glob", { pattern: "web/**/{*.md,HEAD}" })).toBe("web/docs/guides/a.md\nweb/index.md");
  expect(await use("glob", { pattern: "web/up/web/*.md" })).toBe("web/up/web/index.md");
  expect(await use("glob", { pattern: "web/out/*" })).toContain("No file matches");
  expect(await use("grep", { pattern: "heron", path: "web", glob: "*.{md,txt}" })).toBe("web/docs/guides/a.md:1:heron");
});

test("links that multiply the ways to a directory do not multiply the search", async () => {
  const rig = toolRig(Object.fromEntries(Array.from({ length: 30 }, (_, n) => [`d${n}/f`, n === 29 ? "heron" : ""])));
  for (let n = 0; n < 29; n++)
    for (const name of "ab") symlinkSync(`../d${n + 1}`, join(rig.workspaceDir, `d${n}`, name));
  expect(await rig.use("grep", { pattern: "heron", path: "d0" })).toBe(`d0/${"a/".repeat(29)}f:1:heron`);
});

test("what policy and the sandbox keep from the model stays so under a link's name", async () => {
  const links = { "web/guides": "../docs/guides", "web/plain": "../docs/guides/.env" };
  const denied = linkedRig(links, () => ({ mayRead: (path) => !path.startsWith("docs/") }));
  const hidden = linkedRig(links, () => ({ agent: { sandbox: { hidden: ["docs"] } } }));
  for (const { use } of [denied, hidden]) {
    expect(await use("grep", { pattern: "heron", path: "web" })).toMatch(/^No matches/);
    expect(await use("glob", { pattern: "web/guides/*" })).toMatch(/^No file matches/);
    expect(await use("read_file", { file_path: "doc/guides/a.md" })).toBe("Error: doc/guides/a.md does not exist.");
  }
});

test.each([
  ["read_file", "src/Parser.ts", "src/parser.ts"],
  ["read_file", "scr/parsre.ts", "src/parser.ts"],
  ["read_file", "src/parser.js", "src/parser.ts"],
  ["read_file", "src/parser", "src/parser.ts"],
  ["read_file", "lib/deep/parser.ts", "src/parser.ts"],
  ["read_file", "Café 1 PM.txt", "Cafe\u0301 1"],
  ["edit_file", "src/user_name.ts", "src/userName.ts"],
  ["delete", "src/parsers.ts", "src/parser.ts"],
  ["ls", "srcs", "src"],
  ["grep", "Src", "src"],
])("%s of %s suggests %s", async (tool, path, meant) => {
  const { use } = toolRig({ "src/parser.ts": "", "src/userName.ts": "", "Cafe\u0301 1\u202fPM.txt": "" });
  const args = { path, file_path: path, pattern: "x", old_string: "a", new_string: "b" };
  expect(await use(tool, args)).toContain(`Error: ${path} does not exist. Did you mean ${meant}`);
});

test("a pattern whose directory is nearly right gets the real one suggested", async () => {
  const { use } = toolRig({ "web/guides/a.md": "" });
  expect(await use("glob", { pattern: "web/guids/*.md" })).toContain("Did you mean web/guides?");
  expect(await use("glob", { pattern: "Guides/*.md", path: "web" })).toContain("Did you mean web/guides?");
  expect(await use("glob", { pattern: "web/guides/*.ts" })).not.toContain("Did you mean");
});

test("a name that is near to none gets no suggestion", async () => {
  expect(await toolRig({ "a.ts": "" }).use("read_file", { file_path: "b.ts" })).toBe("Error: b.ts does not exist.");
});

test("a pattern that would backtrack for years gets its answer", async () => {
  const { use } = toolRig({ f: `${"a".repeat(80)}!\naaa\n` });
  expect(await use("grep", { pattern: "^(a+)+$", regex: true })).toBe("f:2:aaa");
});
