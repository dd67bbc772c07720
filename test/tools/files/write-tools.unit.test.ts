import * as fs from "node:fs";
import { open, rename } from "node:fs/promises";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { replaceText } from "../../../src/tools/files/rewrite.js";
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

test("an edit keeps big-endian UTF-16, and leaves UTF-16 that it could not write back alone", async () => {
  const bigEndian = (text) => Buffer.from(`\uFEFF${text}`, "utf16le").swap16();
  const rig = toolRig({ whole: bigEndian("é x"), damaged: bigEndian("\uD800 x") });
  const edit = (file_path) => rig.use("edit_file", { file_path, old_string: "x", new_string: "yz" });
  await edit("whole");
  expect(fs.readFileSync(rig.at("whole"))).toEqual(bigEndian("é yz"));
  expect(await edit("damaged")).toContain("is not valid UTF-16");
  expect(fs.readFileSync(rig.at("damaged"))).toEqual(bigEndian("\uD800 x"));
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
  ["latin1", "café", "keep to ASCII"],
  ["sjis", "\\", "part of that character"],
  ["binary", "a", "would damage it"],
  ["none", "x", "does not exist"],
])("an edit of %s at %j is refused with the reason", async (file_path, old_string, reason) => {
  const rig = toolRig({
    code: "  if x: x",
    latin1: Buffer.from("café", "latin1"),
    sjis: Buffer.from([0x95, 0x5c]),
    binary: "a\0",
  });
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

test.each([
  ["write_file", { file_path: "dir/new", content: "agent" }],
  ["delete", { file_path: "dir/a" }],
])("%s, frozen just before its rename, does not touch newer content", async (name, args) => {
  const rig = toolRig({ "dir/a": "old" });
  const { run, recover } = await rig.prepare(name, args);
  vi.mocked(rename).mockImplementationOnce(async (from, to) => {
    expect(await recover()).toEqual({ kind: "not_started" });
    rig.write({ [args.file_path]: "newer" });
    fs.renameSync(from, to);
  });
  await expect(run()).rejects.toMatchObject({ code: "lease_lost" });
  expect(textAt(rig, args.file_path)).toBe("newer");
  expect(fs.readdirSync(rig.at("dir")).filter((name) => name.startsWith("."))).toEqual([]);
});

/** Runs `meanwhile` where the next write in place is about to call this method of its open file. */
async function before(method, meanwhile) {
  const handle = await open(import.meta.filename);
  await handle.close();
  const prototype = Object.getPrototypeOf(handle);
  const real = prototype[method];
  const spy = vi.spyOn(prototype, method).mockImplementation(async function (...args) {
    spy.mockRestore();
    await meanwhile();
    return real.apply(this, args);
  });
}

test.each(CHANGES.slice(0, 2))("%s, frozen with the file open, does not touch newer content", async (name, args) => {
  const rig = toolRig({ "dir/a": "old" });
  const { run, recover } = await rig.prepare(name, args);
  await before("write", async () => {
    expect(await recover()).toEqual({ kind: "not_started" });
    rig.write({ "dir/a": "newer" });
  });
  await run();
  expect([textAt(rig, "dir/a"), fs.readdirSync(rig.at("dir"))]).toEqual(["newer", ["a"]]);
});

test("a write that was cut off half way is taken back, and counts as not started", async () => {
  const rig = toolRig({ a: "the old and longer text" });
  const { run, recover } = await rig.prepare("write_file", { file_path: "a", content: "new" });
  let recovered: unknown[] = [];
  await before("truncate", async () => {
    recovered = [textAt(rig, "a"), await recover()];
  });
  await run();
  expect([...recovered, textAt(rig, "a")]).toEqual([
    "new old and longer text",
    { kind: "not_started" },
    "the old and longer text",
  ]);
});

test("a write that fails half way leaves the old content", async () => {
  const rig = toolRig({ a: "the old and longer text" });
  await before("truncate", () => Promise.reject(Object.assign(new Error("Full"), { code: "ENOSPC" })));
  await expect(rig.use("write_file", { file_path: "a", content: "new" })).rejects.toThrow("Full");
  expect(textAt(rig, "a")).toBe("the old and longer text");
});

test("a write and an edit keep the file itself, with its hard links and special mode bits", async () => {
  const rig = toolRig({ "dir/a": "one" });
  fs.linkSync(rig.at("dir/a"), rig.at("b"));
  fs.chmodSync(rig.at("b"), 0o2755);
  const { ino } = fs.statSync(rig.at("b"));
  await rig.use("edit_file", { file_path: "dir/a", old_string: "one", new_string: "two" });
  expect(textAt(rig, "b")).toBe("two");
  await rig.use("write_file", { file_path: "b", content: "3" });
  expect(textAt(rig, "dir/a")).toBe("3");
  expect(fs.statSync(rig.at("dir/a"))).toMatchObject({ ino, nlink: 2, mode: 0o102755 });
});

test.each(["../outside", "guarded"])("a write does not reach %s through a hard link", async (other) => {
  const rig = toolRig({ a: "one" }, () => ({ mayWrite: (path) => path !== "guarded" }));
  fs.linkSync(rig.at("a"), rig.at(other));
  expect(await rig.use("write_file", { file_path: "a", content: "two" })).toContain("those keep the old content");
  expect([textAt(rig, "a"), textAt(rig, other)]).toEqual(["two", "one"]);
});

test("an edit leaves alone every other byte, whatever the encoding", async () => {
  const rig = toolRig();
  const bytes = fc.uint8Array({ min: 1, maxLength: 20 }).map((it) => Buffer.from(it));
  const law = fc.asyncProperty(bytes, bytes, async (start, end) => {
    const around = (word) => Buffer.concat([Buffer.from("#"), start, Buffer.from(` <${word}> `), end]);
    rig.write({ file: around("old") });
    await rig.use("edit_file", { file_path: "file", old_string: "<old>", new_string: "<newer>" });
    expect(fs.readFileSync(rig.at("file"))).toEqual(around("newer"));
  });
  await fc.assert(law, { seed: 5, numRuns: 60 });
});

test("what was shown in place of bytes that are not UTF-8 is never written back", async () => {
  const rig = toolRig({ menu: Buffer.from("café\n", "latin1") });
  const shown = (await rig.use("read_file", { file_path: "menu" })).split("\t")[1];
  expect(await rig.use("write_file", { file_path: "menu", content: shown })).toContain("would damage it");
  expect(fs.readFileSync(rig.at("menu"), "latin1")).toBe("café\n");
});

const KEY = "sk-live-0123456789";
const withKey = (files) => toolRig(files, () => ({ masked: { KEY, PEM: "first line\nsecond line" } }));

test("a secret survives a write and an edit that name it by its mask", async () => {
  const rig = withKey({ conf: `key=${KEY}\nport=1\n` });
  await rig.use("write_file", { file_path: "conf", content: "port=2\nkey=[masked:KEY]\n" });
  await rig.use("edit_file", { file_path: "conf", old_string: "key=[masked:KEY]", new_string: 'key="[masked:KEY]"' });
  expect(textAt(rig, "conf")).toBe(`port=2\nkey="${KEY}"\n`);
});

test.each([
  ["edit_file", { file_path: "conf", old_string: "sk-", new_string: "sk- " }, "not in the file"],
  ["edit_file", { file_path: "conf", old_string: "masked", new_string: "x" }, "not in the file"],
  ["write_file", { file_path: "copy", content: "[masked:KEY]" }, "does not hold"],
  ["write_file", { file_path: "twice", content: "[masked:KEY]" }, "more than one text"],
])("%s %j can neither split a secret nor store its mask", async (name, args, reason) => {
  const rig = withKey({ conf: KEY, twice: `${KEY} ${btoa(KEY)}` });
  expect(await rig.use(name, args)).toContain(reason);
  expect([fs.readdirSync(rig.workspaceDir), textAt(rig, "conf")]).toEqual([["conf", "twice"], KEY]);
});

test("no page of a file shows part of a secret", async () => {
  const rig = withKey({ conf: `${KEY}\nfirst line\nsecond line\n` });
  expect(await rig.use("read_file", { file_path: "conf", column: 3 })).not.toMatch(/live|second/);
});
