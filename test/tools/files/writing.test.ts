import * as fs from "node:fs";
import { rename } from "node:fs/promises";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { replaceText } from "../../../src/tools/files/replace-text.js";
import { toolRig } from "./rig.js";

// The real rename, which a test can hold back to stand for a worker that froze just before it.
vi.mock("node:fs/promises", async (load) => {
  const real = await load();
  return { ...real, rename: vi.fn(real.rename) };
});

const textAt = (rig, path) => fs.readFileSync(rig.at(path), "utf8");

test("write_file makes the directories that it needs and leaves nothing else", async () => {
  const rig = toolRig();
  expect(await rig.use("write_file", { file_path: "a/b/c.txt", content: "é" })).toBe("Created a/b/c.txt (2 bytes).");
  expect(fs.readdirSync(rig.workspaceDir, { recursive: true }).sort()).toEqual(["a", "a/b", "a/b/c.txt"]);
});

test("a write and an edit keep the mode, the BOM and the line endings, and go through a link", async () => {
  const rig = toolRig({ script: "\uFEFFone\r\ntwo\r\n" });
  fs.chmodSync(rig.at("script"), 0o770);
  fs.symlinkSync("script", rig.at("link"));
  await rig.use("edit_file", { file_path: "link", old_string: "one\ntwo", new_string: "$&\n2\n3" });
  expect(textAt(rig, "script")).toBe("\uFEFF$&\r\n2\r\n3\r\n");
  await rig.use("write_file", { file_path: "link", content: "a\nb\n" });
  expect(textAt(rig, "script")).toBe("\uFEFFa\r\nb\r\n");
  expect([fs.statSync(rig.at("script")).mode & 0o777, fs.readlinkSync(rig.at("link"))]).toEqual([0o770, "script"]);
});

test("an edit changes no line ending outside it, and keeps UTF-16", async () => {
  const rig = toolRig({ mixed: "a\r\nx\nb\r\nx\r\n", wide: Buffer.from("\uFEFFone", "utf16le") });
  await rig.use("edit_file", { file_path: "mixed", old_string: "x", new_string: "y\nz", replace_all: true });
  expect(textAt(rig, "mixed")).toBe("a\r\ny\nz\nb\r\ny\r\nz\r\n");
  await rig.use("edit_file", { file_path: "wide", old_string: "one", new_string: "two" });
  expect(fs.readFileSync(rig.at("wide"), "utf16le")).toBe("\uFEFFtwo");
});

test("an edit of a CRLF file is the same edit as of its LF twin", () => {
  const text = (minLength) => fc.string({ unit: fc.constantFrom("a", "b", "\n"), minLength, maxLength: 12 });
  const crlf = (lf) => lf.replaceAll("\n", "\r\n");
  const law = fc.property(text(0), text(1), text(0), text(0), (start, old_string, end, new_string) => {
    fc.pre(old_string !== new_string);
    const file = `${start}${old_string}${end}\n`;
    const edit = { old_string, new_string, replace_all: true };
    const expected = file.replaceAll(old_string, new_string);
    expect(replaceText(file, edit, 1000).text).toBe(expected);
    expect(replaceText(crlf(file), edit, 1000).text).toBe(crlf(expected));
  });
  fc.assert(law, { seed: 2, numRuns: 500 });
});

test.each([
  ["code", "x", "occurs 2 times"],
  ["code", "z", "not in the file"],
  ["code", "\tif x", "different whitespace"],
  ["latin1", "caf", "would damage it"],
  ["none", "x", "does not exist"],
])("an edit of %s at %j is refused with the reason", async (file_path, old_string, reason) => {
  const rig = toolRig({ code: "  if x: x", latin1: Buffer.from("café", "latin1") });
  expect(await rig.use("edit_file", { file_path, old_string, new_string: "y" })).toContain(reason);
  expect(textAt(rig, "code")).toBe("  if x: x");
});

test("a 3 MB file can be written and edited", async () => {
  const rig = toolRig();
  await rig.use("write_file", { file_path: "big", content: `${"line\n".repeat(600_000)}end` });
  await rig.use("edit_file", { file_path: "big", old_string: "end", new_string: "END" });
  expect(textAt(rig, "big")).toBe(`${"line\n".repeat(600_000)}END`);
});

const CHANGES = [
  ["write_file", { file_path: "dir/a", content: "agent" }],
  ["edit_file", { file_path: "dir/a", old_string: "old", new_string: "old old" }],
  ["delete", { file_path: "dir/a" }],
];

test.each([...CHANGES, ["delete", { file_path: "dir" }]])(
  "%s %j recovers by looking at the disk",
  async (name, args) => {
    const rig = toolRig({ "dir/a": "old" });
    expect(await (await rig.prepare(name, args)).recover()).toEqual({ kind: "not_started" });
    const { run, recover } = await rig.prepare(name, args);
    const outcome = await run();
    expect(await recover()).toEqual(outcome);
    rig.write({ "dir/a": "mine", "dir/b": "mine" });
    expect((await recover()).kind).toBe("unknown");
  },
);

test.each(CHANGES)("%s does not act on a file that changed after it was prepared", async (name, args) => {
  const rig = toolRig({ "dir/a": "old" });
  const { run } = await rig.prepare(name, args);
  rig.write({ "dir/a": "old, and mine" });
  await expect(run()).rejects.toThrow("changed by someone else");
  expect([textAt(rig, "dir/a"), fs.readdirSync(rig.at("dir"))]).toEqual(["old, and mine", ["a"]]);
});

test.each(CHANGES)("%s, once recovered as not started, never starts", async (name, args) => {
  const rig = toolRig({ "dir/a": "old" });
  const { run, recover } = await rig.prepare(name, args);
  await recover();
  await expect(run()).rejects.toMatchObject({ code: "lease_lost" });
  expect(textAt(rig, "dir/a")).toBe("old");
});

test.each(CHANGES)("%s, frozen after its last check, does not touch newer content", async (name, args) => {
  const rig = toolRig({ "dir/a": "old" });
  const { run, recover } = await rig.prepare(name, args);
  vi.mocked(rename).mockImplementationOnce(async (from, to) => {
    expect(await recover()).toEqual({ kind: "not_started" });
    rig.write({ "dir/a": "newer" });
    fs.renameSync(from, to);
  });
  await expect(run()).rejects.toMatchObject({ code: "lease_lost" });
  expect([textAt(rig, "dir/a"), fs.readdirSync(rig.at("dir"))]).toEqual(["newer", ["a"]]);
});
