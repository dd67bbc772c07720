import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { forkSession } from "../../../src/control/fork.js";
import { commitAll, GIT_ENVIRONMENT, git, writeFiles } from "../../workspace/sample.js";
import { call, reviewedDriver } from "./reviewed-driver.js";
import { actor } from "./rig.js";

async function start(files) {
  const rig = await reviewedDriver(files);
  onTestFinished(rig.close);
  const read = (path) => (fs.existsSync(rig.at(path)) ? fs.readFileSync(rig.at(path), "utf8") : undefined);
  return { ...rig, read, save: (saved) => () => writeFiles(rig.driver.workspace, saved) };
}

const write = (file_path, content) => call("write_file", { file_path, content });
const remove = (file_path) => call("delete", { file_path });
const readFile = (file_path) => call("read_file", { file_path });
const sh = (command) => call("execute", { command });
const kinds = ({ items }) => items.map(({ kind, path }) => `${kind} ${path}`);
const ALLOW_ALL = { agent: { policy: { default: "allow" } } };

const IGNORED = {
  ".gitignore": ".env\ndata/\nlocal.yaml\n",
  ".env": "TOKEN=hunter2-env\n",
  "data/set/rows.csv": "hunter2-rows\n",
  "local.yaml": "user: hunter2-user\nurl: db://hunter2-password@old\n",
};

test("ignored files are saved before a file tool changes them, reviewed without their secrets, and brought back", async () => {
  const rig = await start(IGNORED);
  fs.chmodSync(rig.at("data/set/rows.csv"), 0o600);
  fs.chmodSync(rig.at("data/set"), 0o700);
  const edit = call("edit_file", { file_path: "local.yaml", old_string: "@old", new_string: "@new" });
  const done = await rig.work([write(".env", "TOKEN=\n"), remove("data"), edit, write("data/made", "new\n")]);
  expect(done.phase).toBe("COMPLETED");
  expect(kinds(await rig.changes(done))).toEqual([
    "modified .env",
    "added data/made",
    "deleted data/set/rows.csv",
    "modified local.yaml",
  ]);
  const diff = await rig.diff(done);
  expect(diff.items.at(-1)).toMatchObject({
    ignored: true,
    patch: expect.stringContaining("@@ -0,0 +2 @@\n+[hidden]new\n"),
  });
  expect(JSON.stringify([done, diff, await rig.patch(done)])).not.toContain("hunter2");
  const fork = await forkSession(rig.control, actor, done.id);
  expect(fs.readdirSync(fork.workspace_dir)).toEqual([".gitignore"]);

  await rig.decide(done, "discard");
  expect(Object.keys(IGNORED).map(rig.read)).toEqual(Object.values(IGNORED));
  expect([rig.read("data/made"), fs.statSync(rig.at("data/set/rows.csv")).mode & 0o777]).toEqual([undefined, 0o600]);
  expect(fs.statSync(rig.at("data/set")).mode & 0o777).toBe(0o700);
  await rig.decide(done, "undo");
  expect([".env", "data/made", "data/set"].map(rig.read)).toEqual(["TOKEN=\n", "new\n", undefined]);
});

test("an edited line of an ignored file shows nothing of the old one, whatever shape a secret has", async () => {
  const old = '{"url":"pg://me:hunter2@db","token":"a1b2.c3/d4","debug":false}\n';
  const rig = await start({ ".gitignore": "*.json\n", "a.json": old, "b.json": old, "c.json": old.repeat(2000) });
  const edit = (file_path, old_string, new_string) =>
    call("edit_file", { file_path, old_string, new_string, replace_all: true });
  const done = await rig.work([edit("a.json", "false", "TRUE"), edit("b.json", "c3", "X"), edit("c.json", "db", "x")]);
  const shown = (await rig.diff(done)).items.map(({ patch, omitted }) => [patch.split("@@\n")[1], omitted]);
  expect(shown).toEqual([
    ["+[hidden]TRUE}\n", "ignored"],
    ["+[hidden]X[hidden]\n", "ignored"],
    [undefined, "too_large"],
  ]);
});

test("what a person saves into an ignored file during a turn is not shown", async () => {
  const rig = await start({ ".gitignore": "local.yaml\n" });
  const fillIn = rig.save({ "local.yaml": "password: hunter2\n" });
  const done = await rig.work([
    write("local.yaml", "password:\n"),
    fillIn,
    readFile("local.yaml"),
    remove("local.yaml"),
  ]);
  expect(JSON.stringify(await rig.diff(done))).not.toContain("hunter2");
  await rig.decide(done, "discard");
  expect(rig.read("local.yaml")).toBe("password: hunter2\n");
});

test("a file that stops being ignored in one turn and is destroyed in the next is reviewed and brought back", async () => {
  const rig = await start(IGNORED);
  const first = [write(".gitignore", ""), write("data/made", "1"), sh("true")];
  const second = [remove("local.yaml"), write("data/set/rows.csv", "gone\n"), write("data/made", "2")];
  const done = await rig.approve(await rig.work([...first, ...second]));
  const diff = await rig.diff(done);
  expect(kinds(diff)).toEqual(
    expect.arrayContaining(["added data/made", "modified data/set/rows.csv", "deleted local.yaml"]),
  );
  expect(JSON.stringify(diff)).not.toContain("hunter2");
  expect((await rig.decide(done, "discard")).left_in_place).toEqual([".env"]);
  expect([...Object.keys(IGNORED), "data/made"].map(rig.read)).toEqual([...Object.values(IGNORED), undefined]);
});

test("a diff and a patch show no credential file or private key that git does not ignore", async () => {
  const key = `-----BEGIN PRIVATE KEY-----\n${"hunter2x".repeat(8)}\n-----END PRIVATE KEY-----\n`;
  const rig = await start({ ".env": "TOKEN=hunter2\n", deploy: key });
  const done = await rig.work([remove(".env"), remove("deploy")]);
  expect((await rig.diff(done)).items).toMatchObject([
    { omitted: "secret", patch: "" },
    { patch: expect.stringContaining("-[hidden]\n") },
  ]);
  expect(await rig.patch(done)).toMatch(/^# Changed, and left out of this patch: \.env\n# .*deploy\n$/);
});

test.each([
  ["rules that the agent has just removed", [write(".gitignore", "")], {}],
  ["a folder that ignores itself", [], { ".gitignore": "", "data/.gitignore": "*" }],
])("a file ignored by %s is saved too", async (_, first, files) => {
  const rig = await start({ ...IGNORED, ...files });
  const done = await rig.work([...first, write("data/set/rows.csv", "")]);
  expect(JSON.stringify((await rig.diff(done)).items.find(({ path }) => path.endsWith("csv")))).not.toContain(
    "hunter2",
  );
  await rig.decide(done, "discard");
  expect(rig.read("data/set/rows.csv")).toBe("hunter2-rows\n");
});

test.each([
  ["a file over 64 MiB", "big", "64 MiB"],
  ["a folder that holds one", "dump", "64 MiB"],
  ["a folder that holds a repository", "libs", "repository"],
])("deleting %s waits for a person", async (_, path, why) => {
  const rig = await start({ big: "", "dump/big": "", "libs/one/a": "1" });
  for (const big of ["big", "dump/big"]) fs.truncateSync(rig.at(big), 65 << 20);
  commitAll(rig.at("libs/one"));
  const held = await rig.work([remove(path)], ALLOW_ALL);
  expect(held.pending_approvals).toMatchObject([{ explanation: expect.stringContaining(why), can_approve_all: false }]);
  expect(fs.existsSync(rig.at(path))).toBe(true);
  await rig.approve(held);
  expect(fs.existsSync(rig.at(path))).toBe(false);
});

test.each([
  ["write", write("a", "agent")],
  ["delete", remove("a")],
])(
  "a %s after a person's save is refused until the file is read again, and a discard gives the save back",
  async (_, change) => {
    const rig = await start({ a: "first" });
    const done = await rig.work([readFile("a"), rig.save({ a: "mine" }), change, readFile("a"), change]);
    expect(done.tool_calls.map(({ status }) => status)).toEqual(["COMPLETED", "FAILED", "COMPLETED", "COMPLETED"]);
    expect(done.tool_calls[1].output).toContain("read it again");
    await rig.decide(done, "discard");
    expect(rig.read("a")).toBe("mine");
    expect((await rig.decide(done, "discard")).paths).toEqual([]);
  },
);

test("what the model has seen is remembered across executions, and an edit does not count as a read", async () => {
  const rig = await start({ a: "one" });
  const { session_id } = await rig.work([readFile("a")]);
  rig.save({ a: "one, and mine" })();
  await rig.driver.restart();
  const edit = call("edit_file", { file_path: "a", old_string: "one", new_string: "two" });
  await rig.work([edit, write("a", "three")], { session_id });
  expect(rig.read("a")).toBe("two, and mine");
});

test("a command's work between two edits goes back with them", async () => {
  const rig = await start({ a: "1\n" });
  const edit = (old_string) => call("edit_file", { file_path: "a", old_string, new_string: "edited" });
  const done = await rig.work([edit("1"), sh("echo 2 >> a"), edit("2")], ALLOW_ALL);
  expect((await rig.diff(done)).items).toMatchObject([{ additions: 2, deletions: 1 }]);
  await rig.decide(done, "discard");
  expect(rig.read("a")).toBe("1\n");
});

test("ignored files that a command made again after a deletion go back too, and that can be undone", async () => {
  const rig = await start(IGNORED);
  const remake = sh("mkdir -p data/set; echo built | tee .env > data/set/rows.csv");
  const done = await rig.work([remove(".env"), remove("data"), remake], ALLOW_ALL);
  expect((await rig.decide(done, "discard")).notices).toEqual([expect.stringMatching(/stays: "data\/", "local.yaml"/)]);
  expect(Object.keys(IGNORED).map(rig.read)).toEqual(Object.values(IGNORED));
  await rig.decide(done, "undo");
  expect([".env", "data/set/rows.csv"].map(rig.read)).toEqual(["built\n", "built\n"]);
});

test("an ignored file that a person made again after a deletion stops a discard", async () => {
  const rig = await start(IGNORED);
  const done = await rig.work([remove(".env")]);
  rig.save({ ".env": "mine" })();
  await expect(rig.decide(done, "discard")).rejects.toMatchObject({ code: "discard_conflict" });
});

test("an ignored file that the agent wrote is under the seal", async () => {
  const rig = await start(IGNORED);
  const held = await rig.work([write("data/input", "shown"), sh("true")]);
  rig.save({ "data/input": "swapped" })();
  expect((await rig.approve(held)).pending_approvals).toMatchObject([
    { reason: "workspace_changed", changed_paths: ["data/input"] },
  ]);
});

test("a last snapshot that is too large fails the execution, says so in the review, and leaves edits to undo", async () => {
  const rig = await start({ a: "1" });
  const done = await rig.work([write("a", "2"), sh("for n in $(seq 70); do truncate -s 60M part$n; done")], ALLOW_ALL);
  const why = expect.stringMatching(/Review and undo are incomplete.*4 GiB/);
  expect(done).toMatchObject({ phase: "FAILED", error: { code: "snapshot_failed", message: why } });
  expect(await rig.changes(done)).toMatchObject({ items: [{ path: "a" }], incomplete: why });
  expect(await rig.decide(done, "discard")).toMatchObject({ paths: ["a"], notices: [why] });
  expect(rig.read("a")).toBe("1");
});

test("an execution whose workspace was renamed does not complete", async () => {
  const rig = await start({});
  const done = await rig.work([write("a", "1"), () => fs.renameSync(rig.at(""), rig.at("../renamed"))]);
  expect(done).toMatchObject({ phase: "FAILED", error: { code: "workspace_missing" } });
  expect((await rig.diff(done)).incomplete).toContain("is gone");
});

// The driver's clock is made up, so commits take a time that is sure to be before it.
const COMMIT =
  "git add -A && GIT_COMMITTER_DATE=2020-01-01T00:00:00Z git -c user.name=ci -c user.email=ci@example.com commit -qm Work";

test.each([
  ["the workspace", ".", true],
  ["a nested repository", "lib", true],
  ["a repository without commits", ".", false],
])("a discard says that a commit in %s stays, and its command removes it", async (_, top, hasCommit) => {
  const rig = await start({ "lib/a": "1" });
  const dir = rig.at(top);
  if (hasCommit) commitAll(dir);
  else git(dir, "init", "-q");
  const stateOf = () => [git(dir, "rev-list", "--all"), git(dir, "status", "--short")];
  const before = stateOf();
  const done = await rig.work([write("lib/a", "2"), sh(`cd ${top} && ${COMMIT}`)], ALLOW_ALL);
  const { notices } = await rig.decide(done, "discard");
  expect(notices).toEqual([expect.stringMatching(/^Git still has 1 commit of this work/)]);
  execFileSync("sh", ["-c", notices[0].split("To remove it: ")[1]], { env: GIT_ENVIRONMENT });
  expect(stateOf()).toEqual(before);
});

test.each([
  ["of the user's own work, which changes no file", [sh(COMMIT)]],
  ["that amends the user's", [write("b", "new"), sh(`${COMMIT} --amend`)]],
])("a discard tells how to remove a commit %s", async (_, steps) => {
  const rig = await start({ a: "1" });
  const dir = rig.driver.workspace;
  commitAll(dir);
  rig.save({ a: "uncommitted" })();
  const stateOf = () => [git(dir, "rev-list", "--all"), git(dir, "status", "--short")];
  const before = stateOf();
  const { notices } = await rig.decide(await rig.work(steps, ALLOW_ALL), "discard");
  execFileSync("sh", ["-c", notices[0].split("To remove it: ")[1]], { env: GIT_ENVIRONMENT });
  expect(stateOf()).toEqual(before);
});

test.each(["checkout", "merge"])("a discard does not advise removing a user's commit that came by %s", async (verb) => {
  const rig = await start({ a: "1" });
  const dir = rig.driver.workspace;
  commitAll(dir);
  git(dir, "checkout", "-qb", "other");
  rig.save({ a: "2" })();
  git(dir, "commit", "-qam", "Mine");
  git(dir, "checkout", "-q", "main");
  const { notices } = await rig.decide(await rig.work([sh(`git ${verb} other`)], ALLOW_ALL), "discard");
  expect(notices).toEqual([expect.stringMatching(/^Git's HEAD .* has not been moved back\.$/)]);
});

test("a discard says that the history of a removed repository does not come back with its files", async () => {
  const rig = await start({ "lib/a": "1" });
  commitAll(rig.at("lib"));
  const { notices } = await rig.decide(await rig.work([sh("rm -rf lib")], ALLOW_ALL), "discard");
  expect([rig.read("lib/a"), notices]).toEqual(["1", [expect.stringContaining('still gone: "lib/.git"')]]);
});

test("every version that a person saved can be had back, unless they approved its loss", {
  timeout: 300_000,
}, async () => {
  const FILES = ["plain", "dir/inner", ".env", "data/rows", "twin", "pointer"];
  const path = fc.constantFrom(...FILES, "fresh", "data/fresh");
  const action = fc.oneof(
    fc.record({ tool: fc.constantFrom("write", "edit", "read"), path }),
    fc.record({ tool: fc.constant("delete"), path: fc.oneof(path, fc.constantFrom("dir", "data", "big")) }),
    fc.record({ tool: fc.constant("save"), path }),
  );
  const review = fc.array(fc.oneof(fc.constantFrom("discard", "undo"), path), { maxLength: 3 });
  const round = fc.record({ actions: fc.array(action, { minLength: 3, maxLength: 7 }), review });

  const law = fc.asyncProperty(fc.array(round, { minLength: 1, maxLength: 2 }), async (rounds) => {
    const rig = await reviewedDriver({ ".gitignore": ".env\ndata/\n", big: "" });
    const dir = rig.driver.workspace;
    const contents = () =>
      fs
        .readdirSync(dir, { recursive: true })
        .flatMap((name) =>
          name !== "big" && fs.lstatSync(join(dir, name)).isFile() ? fs.readFileSync(join(dir, name), "utf8") : [],
        );
    const owed = new Set();
    let count = 0;
    function save(name) {
      const before = contents();
      writeFiles(dir, { [name]: `saved ${++count} =` });
      // What a person writes over is their own doing.
      for (const text of before) if (!contents().includes(text)) owed.delete(text);
      owed.add(`saved ${count} =`);
    }
    const refusable = (decision) =>
      decision.catch((error) =>
        ["discard_conflict", "not_found"].includes(error.code) ? { paths: [] } : Promise.reject(error),
      );

    try {
      for (const name of FILES.slice(0, 4)) save(name);
      fs.linkSync(rig.at("plain"), rig.at("twin"));
      fs.symlinkSync(".env", rig.at("pointer"));
      fs.truncateSync(rig.at("big"), 65 << 20);
      const executions = [];
      for (const { actions, review } of rounds) {
        const steps = actions.map(({ tool, path }) => {
          if (tool === "save") return () => save(path);
          if (tool === "edit") return call("edit_file", { file_path: path, old_string: "=", new_string: "edited =" });
          return { write: write(path, `written ${++count} =`), delete: remove(path), read: readFile(path) }[tool];
        });
        let execution = await rig.work(steps, executions[0] && { session_id: executions[0].session_id });
        while (execution.pending_approvals.length > 0) {
          const [offer] = execution.pending_approvals;
          await rig.driver.decide(offer, offer.tool === "delete" ? "skip" : "approve");
          execution = await rig.driver.turn(execution.id);
        }
        executions.unshift(execution);
        for (const step of review) {
          await refusable(
            step === "discard" || step === "undo"
              ? rig.decide(execution, step)
              : rig.decide(execution, "discard", { paths: [step] }),
          );
        }
      }

      const look = () => {
        for (const text of contents()) owed.delete(text);
      };
      look();
      for (const execution of executions) {
        const names = new Set((await rig.changes(execution)).items.map(({ path }) => path));
        for (;;) {
          const undone = await rig.decide(execution, "undo").catch(() => {
            // As the refusal advises.
            for (const name of names) fs.rmSync(rig.at(name), { force: true });
            return rig.decide(execution, "undo");
          });
          if (undone.paths.length === 0) break;
          look();
        }
        while ((await rig.decide(execution, "discard", { paths: ["."], step_back: true })).paths.length > 0) look();
      }
      expect([[...owed], fs.statSync(rig.at("big")).size]).toEqual([[], 65 << 20]);
    } finally {
      await rig.close();
    }
  });
  await fc.assert(law, { seed: 14, numRuns: 15 });
});
