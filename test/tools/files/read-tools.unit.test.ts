import { expect, test } from "vitest";
import { LIMITS } from "../../../src/domain/limits.js";
import { toolRig } from "./rig.js";

test("a BOM, CRLF and UTF-16 read like a clean file", async () => {
  const rig = toolRig({ dos: "\uFEFFone\r\ntwo\r\n", wide: Buffer.from("\uFEFFone\r\ntwo", "utf16le") });
  for (const file_path of ["dos", "wide"])
    expect(await rig.use("read_file", { file_path })).toBe("     1\tone\n     2\ttwo");
  expect(await rig.use("grep", { pattern: "one" })).toBe("dos:1:one\nwide:1:one");
});

test("UTF-16 that ends in half a character is binary, even with no NUL byte in it", async () => {
  const rig = toolRig({ cut: Buffer.from("\uFEFF日本語", "utf16le").subarray(0, -1) });
  expect(await rig.use("read_file", { file_path: "cut" })).toContain("binary file of 7 bytes");
  expect(await rig.use("edit_file", { file_path: "cut", old_string: ",", new_string: "" })).toContain("binary file");
});

test("a 3 MB file comes in bounded pages that say how to go on", async () => {
  const rig = toolRig({ big: Array.from({ length: 30_000 }, (_, n) => `${n + 1}`.padEnd(99, ".")).join("\n") });
  const page = await rig.use("read_file", { file_path: "big" });
  expect(page.length).toBeLessThanOrEqual(LIMITS.executions.resultChars);
  const offset = /use offset (\d+)\.\]$/.exec(page)[1];
  expect(page).toContain(`\t${offset}.`);
  expect(await rig.use("read_file", { file_path: "big", offset, limit: 1 })).toContain(`\t${Number(offset) + 1}.`);
  expect(await rig.use("read_file", { file_path: "big", offset: 30_000 })).toContain("has 30000 lines");
});

test("all of one very long line can be reached", async () => {
  const line = "é😀x".repeat(30_000);
  const rig = toolRig({ line });
  let seen = "";
  for (let column = "0"; column; ) {
    const page = await rig.use("read_file", { file_path: "line", column });
    expect(page.isWellFormed()).toBe(true);
    seen += [...page.matchAll(/\t(.*)/g)].map(([, row]) => row).join("");
    column = /column (\d+)/.exec(page)?.[1];
  }
  expect(seen).toBe(line);
});

test("an image comes back as media, and other binary files are named as such", async () => {
  const base64 = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";
  const rig = toolRig({ picture: Buffer.from(base64, "base64"), "fake.png": "\0\0", empty: "" });
  const { run } = await rig.prepare("read_file", { file_path: "picture" });
  expect((await run()).media).toEqual([{ mediaType: "image/png", base64 }]);
  expect(await rig.use("read_file", { file_path: "fake.png" })).toContain("binary file of 2 bytes");
  expect(await rig.use("read_file", { file_path: "empty" })).toBe("empty is empty.");
  expect(await rig.use("read_file", { file_path: "none" })).toBe("Error: none does not exist.");
});

test("ls shows one directory, with one line for each name", async () => {
  const rig = toolRig({ "dir/sub/a": "", "dir/b": "12", "dir/c\nd": "" });
  expect(await rig.use("ls", { path: "dir" })).toBe('dir/b (2 bytes)\n"dir/c\\nd" (0 bytes)\ndir/sub/');
});

const PROJECT = {
  ".git/config": "needle",
  ".gitignore": "node_modules/\n*.log\n",
  "app/(shop)/[id].ts": "",
  "node_modules/dep/index.ts": "needle",
  "src/.gitignore": "!kept.log",
  "src/a.ts": "needle\nhay\nneedle (a.*)",
  "src/kept.log": "needle",
  "src/other.log": "needle",
  "top.ts": "",
};

test.each([
  [{ pattern: "*.ts" }, "top.ts"],
  [{ pattern: "**/*.ts" }, "app/(shop)/[id].ts\nsrc/a.ts\ntop.ts"],
  [{ pattern: "/src/*.{ts,log}" }, "src/a.ts\nsrc/kept.log"],
  [{ pattern: "app/(shop)/[id].ts" }, "app/(shop)/[id].ts"],
  [{ pattern: "*.log", path: "src" }, "src/kept.log"],
  [{ pattern: "**", path: "node_modules/dep" }, "node_modules/dep/index.ts"],
  [{ pattern: "*a*a*a*a*a*a*a*b" }, expect.stringContaining("No ")],
  [{ pattern: "../*" }, expect.stringMatching(/^Error: /)],
])("glob %j finds what a person would expect", async (args, expected) => {
  expect(await toolRig(PROJECT).use("glob", args)).toEqual(expected);
});

test.each([
  [{ pattern: "needle" }, "src/a.ts:1:needle\nsrc/a.ts:3:needle (a.*)\nsrc/kept.log:1:needle"],
  [{ pattern: "(a.*" }, "src/a.ts:3:needle (a.*)"],
  [{ pattern: "needle", glob: "*.ts", output_mode: "count" }, "src/a.ts:2"],
  [{ pattern: "needle", path: "src/other.log", output_mode: "files_with_matches" }, "src/other.log"],
  [{ pattern: "needle", max_count: 1 }, expect.stringMatching(/^src\/a.ts:1:needle\n\[There are more matches/)],
  [{ pattern: "hay|needle" }, expect.stringContaining("not a regular expression")],
])("grep %j finds literal text", async (args, expected) => {
  expect(await toolRig(PROJECT).use("grep", args)).toEqual(expected);
});

test("a named directory below an ignored one is searched by its own rules, whatever a ! rule says of it", async () => {
  const rig = toolRig({
    ".gitignore": "build/\n",
    "build/.gitignore": "!docs/\n",
    "build/docs/.gitignore": "*.log\n",
    "build/docs/a.log": "needle",
    "build/docs/a.md": "needle",
  });
  expect(await rig.use("glob", { pattern: "a.*", path: "build/docs" })).toBe("build/docs/a.md");
  expect(await rig.use("grep", { pattern: "needle", path: "build/docs" })).toBe("build/docs/a.md:1:needle");
  // As in git, the ! rule cannot include it again.
  expect(await rig.use("grep", { pattern: "needle" })).toBe("No matches.");
});

test("grep shows the part of a long line that matches", async () => {
  const result = await toolRig({ min: `${"x".repeat(3_000_000)}needle${"y".repeat(9000)}` }).use("grep", {
    pattern: "needle",
  });
  expect(result).toMatch(/^min:1:…x{100}needley{294}…$/);
});

test("a search leaves out what policy does not let the agent read, and says so", async () => {
  const rig = toolRig({ ".env": "KEY=1", "a.js": "KEY" }, () => ({ mayRead: (path) => path !== ".env" }));
  const note = "[Policy keeps 1 of the files out of this search.]";
  expect(await rig.use("grep", { pattern: "KEY" })).toBe(`a.js:1:KEY\n${note}`);
  expect(await rig.use("glob", { pattern: "*" })).toBe(`a.js\n${note}`);
});

test("a read that fails in a way nobody foresaw is a result for the model, and not the end of the turn", async () => {
  const rig = toolRig({ a: "" });
  expect(await rig.use("glob", { pattern: `${rig.workspaceDir}/` })).toMatch(/^Error: glob failed: /);
});
