import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { filesDirectory } from "../../../src/config/home.js";
import { writeFiles } from "../../workspace/sample.js";
import { toolRig } from "./rig.js";

const useEveryTool = (rig, path) =>
  Promise.all([
    rig.use("ls", { path }),
    rig.use("glob", { path, pattern: "**" }),
    rig.use("grep", { path, pattern: "secret" }),
    rig.use("read_file", { file_path: path }),
    rig.use("write_file", { file_path: path, content: "changed" }),
    rig.use("edit_file", { file_path: path, old_string: "secret", new_string: "changed" }),
  ]);

test("a path may be relative, absolute or rooted at the workspace", async () => {
  const rig = toolRig({ "sources/a.js": "one" });
  fs.symlinkSync(rig.workspaceDir, join(rig.base, "alias"));
  const spellings = [
    "sources/a.js",
    "./x/../sources/a.js",
    "/sources/a.js",
    rig.at("sources/a.js"),
    join(rig.base, "alias/sources/a.js"),
  ];
  for (const file_path of spellings) {
    const { effect, run } = await rig.prepare("read_file", { file_path });
    expect([effect, (await run()).text]).toEqual([{ kind: "read", path: "sources/a.js" }, "     1\tone"]);
  }
});

test("a real absolute path outside is refused, not made inside the workspace", async () => {
  const rig = toolRig();
  const file_path = join(rig.base, "beside.txt");
  expect(await rig.use("write_file", { file_path, content: "x" })).toContain("leads outside the workspace");
  expect([fs.readdirSync(rig.workspaceDir), fs.existsSync(file_path)]).toEqual([[], false]);
});

test("no tool leaves the workspace, by dots or by links", async () => {
  const rig = toolRig();
  writeFiles(rig.base, { "project-other/key": "secret" });
  fs.symlinkSync("../project-other", rig.at("dir"));
  fs.symlinkSync("../project-other/key", rig.at("file"));
  fs.symlinkSync("../project-other/new", rig.at("dangling"));
  for (const path of ["..", "../project-other/key", "dir", "dir/key", "dir/new/deep", "file", "dangling", "/dir/key"]) {
    expect(await useEveryTool(rig, path)).toEqual(
      Array(6).fill(expect.stringContaining("leads outside the workspace")),
    );
  }
  expect(await rig.use("grep", { pattern: "secret" })).toBe("No matches.");
  expect(await rig.use("delete", { file_path: "dir/key" })).toContain("leads outside the workspace");
  expect(await rig.use("delete", { file_path: "dir/" })).toBe("Deleted dir/.");
  expect(fs.readdirSync(join(rig.base, "project-other"))).toEqual(["key"]);
});

test("policy is told where a link really leads", async () => {
  const rig = toolRig({ ".env": "1", "dir/a": "1" });
  fs.symlinkSync(".env", rig.at("notes"));
  const prepareEffect = async (name, args) => (await rig.prepare(name, args)).effect;
  expect(await prepareEffect("write_file", { file_path: "notes", content: "" })).toEqual({
    kind: "write",
    path: ".env",
  });
  expect(await prepareEffect("delete", { file_path: "notes" })).toEqual({
    kind: "write",
    path: "notes",
    recursive: false,
  });
  expect(await prepareEffect("delete", { file_path: "dir" })).toEqual({ kind: "write", path: "dir", recursive: true });
});

test("a home inside the workspace cannot be seen, changed or deleted", async () => {
  const rig = toolRig({ "state/home/token": "secret" }, ({ at }) => ({ home: at("state/home") }));
  expect(await useEveryTool(rig, "state/home/token")).toEqual(Array(6).fill(expect.stringContaining("own home")));
  expect(await rig.use("delete", { file_path: "state" })).toContain("own home");
  expect(await rig.use("grep", { pattern: "secret" })).toBe("No matches.");
  expect(await rig.use("ls", { path: "state" })).toBe("The directory is empty.");
});

test("a workspace inside the home works as any other", async () => {
  const rig = toolRig({ a: "1" }, ({ base }) => ({ home: base }));
  expect(await rig.use("ls", {})).toBe("a (1 bytes)");
});

test("the session's files are shown read-only under /.holdfast", async () => {
  const rig = toolRig();
  writeFiles(filesDirectory(rig.home, rig.sessionId), { "attachments/spec.md": "The spec" });
  expect(await rig.use("grep", { path: "/.holdfast", pattern: "spec" })).toBe(
    "/.holdfast/attachments/spec.md:1:The spec",
  );
  expect(await rig.use("write_file", { file_path: "/.holdfast/x", content: "" })).toContain("read-only");
  expect(await rig.use("delete", { file_path: "/.holdfast/attachments" })).toContain("read-only");
});

test("a FIFO, a loop of links and impossible names give results, not hangs or crashes", async () => {
  const rig = toolRig({ file: "" });
  execFileSync("mkfifo", [rig.at("pipe")]);
  fs.symlinkSync("loop", rig.at("loop"));
  expect(await rig.use("read_file", { file_path: "pipe" })).toBe("Error: pipe is not a regular file.");
  expect(await rig.use("write_file", { file_path: "pipe", content: "" })).toBe("Error: pipe is not a regular file.");
  expect(await rig.use("grep", { pattern: "x" })).toContain("1 of the files could not be searched");
  for (const path of ["loop", "a\0b", "x".repeat(300), "file/below", "~/x"]) {
    expect(await useEveryTool(rig, path)).toEqual(Array(6).fill(expect.stringMatching(/^Error: /)));
  }
  expect(await rig.use("delete", { file_path: "/" })).toContain("the workspace itself");
});

test("file tools keep to what the sandbox hides and makes read-only", async () => {
  const files = { "api/.env": "KEY=1", ".ssh/id": "KEY=2", "vendor/a": "KEY=3", vendored: "" };
  const rig = toolRig(files, ({ workspaceDir }) => ({
    agent: { sandbox: { hidden: ["api/.env"], read_only: ["vendor"] } },
    environment: { HOME: workspaceDir },
  }));
  fs.symlinkSync("api/.env", join(rig.workspaceDir, "link"));
  for (const file_path of ["api/.env", ".ssh/id", "link"]) {
    expect(await rig.use("read_file", { file_path })).toContain("The sandbox hides");
  }
  expect(await rig.use("grep", { pattern: "KEY" })).toBe("vendor/a:1:KEY=3");
  expect(await rig.use("write_file", { file_path: "vendor/b", content: "" })).toContain("The sandbox does not let");
  expect(await rig.use("delete", { file_path: "api" })).toContain("The sandbox does not let");
  expect(await rig.use("write_file", { file_path: "vendored", content: "" })).toContain("Replaced");
  expect(await rig.use("write_file", { file_path: "api/a", content: "" })).toContain("Created");
});
