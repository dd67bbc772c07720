import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { openLedger } from "../../src/workspace/ledger.js";
import { EMPTY_SNAPSHOT, openObjectStore } from "../../src/workspace/object-store.js";
import { restoreWorkspace } from "../../src/workspace/prepare.js";
import { withOtherSpellings } from "../../src/workspace/raw-path.js";
import { commitAll, git, sampleWorkspace, writeFiles } from "./sample.js";

async function pathsIn(place) {
  const ledger = openLedger(place);
  return (await ledger.changes(EMPTY_SNAPSHOT, await ledger.snapshot())).map(({ path }) => path);
}

async function changesFrom(place, act) {
  const ledger = openLedger(place);
  const before = await ledger.snapshot();
  act();
  return (await ledger.changes(before, await ledger.snapshot())).map(({ kind, path }) => `${kind} ${path}`);
}

test("an empty directory has the empty snapshot, time after time", async () => {
  const ledger = openLedger(sampleWorkspace());
  expect([await ledger.snapshot(), await ledger.snapshot()]).toEqual([EMPTY_SNAPSHOT, EMPTY_SNAPSHOT]);
});

test("a snapshot is the tree that git itself makes of the same files", async () => {
  const place = sampleWorkspace({ "a.txt": "a\n", "src/b.bin": Buffer.from([0, 255, 1]), "run.sh": "", empty: "" });
  fs.chmodSync(place.at("run.sh"), 0o755);
  fs.symlinkSync("nowhere", place.at("link"));
  const outsideRepository = await openLedger(place).snapshot();
  commitAll(place.workspaceDir);
  expect(outsideRepository).toBe(git(place.workspaceDir, "rev-parse", "HEAD^{tree}"));
  expect(await openLedger(place).snapshot()).toBe(outsideRepository);
});

test("content, modes, links and changes of type all show as changes", async () => {
  const place = sampleWorkspace({ edit: "1", gone: "1", mode: "1", "dir/in": "1", file: "1", "real/in": "1" });
  const changes = await changesFrom(place, () => {
    for (const path of ["gone", "dir", "file"]) fs.rmSync(place.at(path), { recursive: true });
    place.write({ edit: "2", "file/in": "1" });
    fs.chmodSync(place.at("mode"), 0o755);
    fs.symlinkSync("real", place.at("dir"));
    execFileSync("mkfifo", [place.at("pipe")]);
  });
  expect(changes.sort()).toEqual([
    "added dir",
    "added file/in",
    "deleted dir/in",
    "deleted file",
    "deleted gone",
    "modified edit",
    "modified mode",
  ]);
});

test("odd names are kept apart and shown faithfully", async () => {
  const names = ["-rf", ":(glob)*", "a\nb", "é ü", "git~1", "back\\slash"];
  const place = sampleWorkspace(Object.fromEntries(names.map((name) => [name, name])));
  if (process.platform === "linux") {
    fs.writeFileSync(Buffer.from(`${place.workspaceDir}/caf\xe9`, "latin1"), "");
    names.push('"caf\\351"');
  }
  expect((await pathsIn(place)).sort()).toEqual(names.sort());
});

test.each([".GIT/run.sh", "tools/.Git/run.sh", "tools/.gIt", ".holdfast-staged-x/run.sh"])(
  "%s is inside a snapshot",
  async (path) => {
    const place = sampleWorkspace({ [path]: "1" });
    expect(await changesFrom(place, () => {})).toEqual([]);
    expect(await changesFrom(place, () => place.write({ [path]: "2" }))).toEqual([`modified ${path}`]);
    const dir = join(place.base, "copy");
    const snapshot = await openLedger(place).snapshot();
    await restoreWorkspace(openObjectStore(place.home, place.workspaceDir), {
      dir,
      snapshot,
      addHistory: async () => {},
    });
    expect(await openLedger({ ...place, workspaceDir: dir }).snapshot()).toBe(snapshot);
    expect(await changesFrom(place, () => fs.rmSync(place.at(path)))).toEqual([`deleted ${path}`]);
  },
);

test("an edit that keeps the size and the time is seen", async () => {
  const place = sampleWorkspace();
  const ledger = openLedger(place);
  const snapshots = new Set();
  for (const content of ["aa", "bb", "cc", "dd"]) {
    place.write({ "deploy.sh": content });
    fs.utimesSync(place.at("deploy.sh"), 1000, 1000);
    snapshots.add(await ledger.snapshot());
  }
  expect(snapshots.size).toBe(4);
});

test("a same-size edit right after a large first snapshot is seen", async () => {
  const place = sampleWorkspace({ large: Buffer.alloc(2 << 20), "deploy.sh": "aa" });
  expect(await changesFrom(place, () => place.write({ "deploy.sh": "bb" }))).toEqual(["modified deploy.sh"]);
});

test("ignored files are outside, unless the repository tracks them", async () => {
  const place = sampleWorkspace({ ".gitignore": "*.log\nbuild/\n", "kept.log": "1", "build/kept": "1" });
  commitAll(place.workspaceDir, "--force");
  place.write({ "other.log": "1", "build/other": "1", private: "1", ".git/info/exclude": "/private\n" });
  expect(await pathsIn(place)).toEqual([".gitignore", "build/kept", "kept.log"]);
  expect(await changesFrom(place, () => fs.rmSync(place.at("kept.log")))).toEqual(["deleted kept.log"]);
  expect(await changesFrom(place, () => place.write({ "kept.log": "2" }))).toEqual(["added kept.log"]);
  expect(await changesFrom(place, () => git(place.workspaceDir, "add", "-f", "other.log"))).toEqual([
    "added other.log",
  ]);
  expect(await changesFrom(place, () => git(place.workspaceDir, "rm", "--cached", "build/kept"))).toEqual([
    "deleted build/kept",
  ]);
});

test("tracked files are found in a linked worktree of a SHA-256 repository with a split index", async () => {
  const place = sampleWorkspace({ ".gitignore": "*.log\n", "kept.log": "1" });
  git(place.workspaceDir, "init", "-q", "-b", "main", "--object-format=sha256");
  commitAll(place.workspaceDir, "--force");
  const workspaceDir = join(place.base, "linked");
  git(place.workspaceDir, "worktree", "add", "-q", workspaceDir);
  git(workspaceDir, "update-index", "--split-index");
  place.write({ ".git/info/exclude": "private\n" });
  writeFiles(workspaceDir, { private: "", "other.log": "" });
  expect(await pathsIn({ ...place, workspaceDir })).toEqual([".gitignore", "kept.log"]);
});

test("a directory inside a repository obeys the ignore rules above it", async () => {
  const place = sampleWorkspace({ ".gitignore": "node_modules/\n/pack*/app/dist\n/out\n**/app/tmp\n" });
  commitAll(place.workspaceDir);
  const workspaceDir = place.at("packages/app");
  writeFiles(workspaceDir, { "node_modules/x": "", "dist/x": "", "out/x": "", "tmp/x": "", "src/dist/x": "" });
  expect(await pathsIn({ ...place, workspaceDir })).toEqual(["out/x", "src/dist/x"]);
});

test("a directory that the repository around it ignores is still recorded", async () => {
  const place = sampleWorkspace({ ".gitignore": "*\n", "app/a": "" });
  commitAll(place.workspaceDir);
  expect(await pathsIn({ ...place, workspaceDir: place.at("app") })).toEqual(["a"]);
});

test("nested repositories and submodules are recorded as their files", async () => {
  const place = sampleWorkspace({ ".gitignore": "*.log\n", "lib/a.log": "1", "lib/deep/b": "1", was: "a file" });
  commitAll(place.at("lib/deep"));
  commitAll(place.at("lib"));
  commitAll(place.workspaceDir);
  git(place.workspaceDir, "init", "-q", "unborn");
  expect(await pathsIn(place)).toEqual([".gitignore", "lib/a.log", "lib/deep/b", "was"]);
  const changes = await changesFrom(place, () => {
    fs.rmSync(place.at("was"));
    place.write({ "lib/deep/b": "2", "unborn/c": "1", "was/d": "1" });
    commitAll(place.at("was"));
  });
  expect(changes).toEqual(["modified lib/deep/b", "added unborn/c", "deleted was", "added was/d"]);
});

test("the user's repository is untouched, none of its programs runs, and bytes stay exact", async () => {
  const place = sampleWorkspace({ ".gitattributes": "* text eol=lf filter=mark ident\n" });
  commitAll(place.workspaceDir);
  const witness = join(place.base, "ran");
  for (const key of ["filter.mark.clean", "core.fsmonitor"]) git(place.workspaceDir, "config", key, `touch ${witness}`);
  place.write({ "dos.txt": "a\r\nb\r\n" });
  const listGitDir = () => execFileSync("ls", ["-lRi", place.at(".git")], { encoding: "utf8" });
  const gitDirBefore = listGitDir();
  const snapshot = await openLedger(place).snapshot();
  const stored = await openObjectStore(place.home, place.workspaceDir).git(["cat-file", "blob", `${snapshot}:dos.txt`]);
  expect(stored.toString()).toBe("a\r\nb\r\n");
  expect(await changesFrom(place, () => place.write({ "dos.txt": "a\nb\n" }))).toEqual(["modified dos.txt"]);
  expect(listGitDir()).toBe(gitDirBefore);
  expect(fs.existsSync(witness)).toBe(false);
});

test("a home inside the workspace is left out", async () => {
  const place = sampleWorkspace({ a: "1", ".gitignore": "!*\n", "state [1]/token": "secret" });
  expect(await pathsIn({ ...place, home: place.at("state [1]") })).toEqual([".gitignore", "a"]);
});

test("a huge file is not copied, and still shows when it changes", async () => {
  const place = sampleWorkspace({ huge: "" });
  fs.truncateSync(place.at("huge"), 8 * 1024 ** 3);
  expect(await changesFrom(place, () => {})).toEqual([]);
  expect(await changesFrom(place, () => fs.appendFileSync(place.at("huge"), "x"))).toEqual(["modified huge"]);
  expect(await changesFrom(place, () => fs.rmSync(place.at("huge")))).toEqual(["deleted huge"]);
});

test("a tree over the limit is refused before anything is copied", async () => {
  const place = sampleWorkspace(Object.fromEntries(Array.from({ length: 70 }, (_, n) => [`part${n}`, ""])));
  for (const name of fs.readdirSync(place.workspaceDir)) fs.truncateSync(place.at(name), 60 << 20);
  await expect(openLedger(place).snapshot()).rejects.toMatchObject({
    code: "snapshot_failed",
    message: expect.stringContaining("more than 4 GiB"),
  });
});

test("a workspace that is gone fails with that cause", async () => {
  const place = sampleWorkspace();
  fs.rmdirSync(place.workspaceDir);
  await expect(openLedger(place).snapshot()).rejects.toMatchObject({ code: "workspace_missing" });
});

test("a damaged cache costs nothing but time", async () => {
  const place = sampleWorkspace({ a: "1" });
  const snapshot = await openLedger(place).snapshot();
  const cacheDir = join(openObjectStore(place.home, place.workspaceDir).dir, "cache");
  for (const file of ["index", "state.json"]) {
    fs.writeFileSync(join(cacheDir, fs.readdirSync(cacheDir)[0], file), "torn");
    expect(await openLedger(place).snapshot()).toBe(snapshot);
  }
});

test("the mark of a git that was killed while it stored a pack does not block the next", async () => {
  const place = sampleWorkspace(Object.fromEntries(Array.from({ length: 150 }, (_, n) => [n, `${n}`])));
  const snapshot = await openLedger(place).snapshot();
  const { dir } = openObjectStore(place.home, place.workspaceDir);
  const pack = fs.readdirSync(join(dir, "objects/pack")).find((name) => name.endsWith(".pack"));
  for (const emptied of ["objects", "cache"]) {
    fs.rmSync(join(dir, emptied), { recursive: true });
    fs.mkdirSync(join(dir, emptied));
  }
  writeFiles(dir, { [`objects/pack/${pack.replace(".pack", ".keep")}`]: "" });
  expect(await openLedger(place).snapshot()).toBe(snapshot);
});

test("a rename that changes only the letter case is a deletion and an addition", async () => {
  const place = sampleWorkspace({ readme: "1" });
  const rename = () => fs.renameSync(place.at("readme"), place.at("README"));
  expect(await changesFrom(place, rename)).toEqual(["added README", "deleted readme"]);
  expect(withOtherSpellings(["README"], ["other", "readme"])).toEqual(["README", "readme"]);
});

test("whatever came before, a snapshot equals a first snapshot of the same files", async () => {
  const path = fc.constantFrom("a", "b", "a/x", "a/y.log", "b/x/z", "c.log");
  const step = fc.oneof(
    fc.record({ write: path, content: fc.constantFrom("", "1", "2") }),
    fc.record({
      write: fc.constantFrom(".gitignore", "a/.gitignore"),
      content: fc.constantFrom("", "*.log", "x", "b/"),
    }),
    fc.record({ remove: path }),
    fc.record({ link: path }),
  );
  const property = fc.asyncProperty(fc.array(fc.array(step, { maxLength: 4 }), { maxLength: 5 }), async (rounds) => {
    const place = sampleWorkspace();
    for (const steps of rounds) {
      for (const { write, content, remove, link } of steps) {
        const parts = (write ?? remove ?? link).split("/");
        for (let depth = 1; depth <= parts.length; depth++) {
          const at = place.at(parts.slice(0, depth).join("/"));
          const isDirectory = fs.lstatSync(at, { throwIfNoEntry: false })?.isDirectory();
          if (depth === parts.length || !isDirectory) fs.rmSync(at, { recursive: true, force: true });
          if (depth < parts.length) fs.mkdirSync(at, { recursive: true });
        }
        if (write) place.write({ [write]: content });
        if (link) fs.symlinkSync("elsewhere", place.at(link));
      }
      await openLedger(place).snapshot();
    }
    const first = await openLedger({ ...place, home: join(place.base, "other-home") }).snapshot();
    expect(await openLedger(place).snapshot()).toBe(first);
  });
  await fc.assert(property, { seed: 3, numRuns: 25 });
});
