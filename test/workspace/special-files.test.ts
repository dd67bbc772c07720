import { execFileSync } from "node:child_process";
import { closeSync, constants, openSync, rmSync, symlinkSync, writeSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { tryOrUndefined } from "../../src/os/files.js";
import { listIgnored, readHeads } from "../../src/workspace/beyond-undo.js";
import { openLedger } from "../../src/workspace/ledger.js";
import { openObjectStore } from "../../src/workspace/object-store.js";
import { waitFor } from "../support/wait-for.js";
import { drive, sh } from "../turn/driver.js";
import { commitAll, git, sampleWorkspace } from "./sample.js";

test.each([
  ["sub/.gitignore", ".gitattributes"],
  [".git/config", ".git/info/exclude"],
  [".git/HEAD"],
  [".git/index"],
  ["nested/.git/HEAD"],
])("a FIFO at %s holds up no snapshot", async (...paths) => {
  const place = sampleWorkspace({ "sub/a": "1", b: "1" });
  commitAll(place.workspaceDir);
  place.write({ "nested/c": "1" });
  const ledger = openLedger(place);
  const before = await ledger.snapshot();
  commitAll(place.at("nested"));
  for (const path of paths) {
    rmSync(place.at(path), { force: true });
    execFileSync("mkfifo", [place.at(path)]);
  }
  place.write({ "sub/new": "2" });

  const after = await ledger.snapshot();
  expect((await ledger.changes(before, after)).map(({ path }) => path)).toEqual(["sub/new"]);
  expect(await ledger.snapshot()).toBe(after);
  expect(await listIgnored(openObjectStore(place.home, place.workspaceDir), place.workspaceDir)).toEqual([]);
});

test("a FIFO that git's configuration includes holds up no snapshot", async () => {
  const place = sampleWorkspace({ a: "1" });
  commitAll(place.workspaceDir);
  const committed = git(place.workspaceDir, "rev-parse", "HEAD^{tree}");
  git(place.workspaceDir, "config", "include.path", "../more");
  execFileSync("mkfifo", [place.at("more")]);
  expect(await openLedger(place).snapshot()).toBe(committed);
});

test("a cancel ends a turn whose git waits on a FIFO that somebody holds open", async () => {
  const d = await drive({ script: ["Done."], files: { a: "1" } });
  commitAll(d.workspace);
  const fifo = join(d.workspace, ".git/config");
  rmSync(fifo);
  execFileSync("mkfifo", [fifo]);
  const reader = openSync(fifo, constants.O_RDONLY | constants.O_NONBLOCK);
  const writer = openSync(fifo, constants.O_WRONLY | constants.O_NONBLOCK);
  onTestFinished(() => closeSync(writer));
  const addBlankLines = () => tryOrUndefined(() => writeSync(writer, "\n".repeat(4096)), ["EAGAIN"]);
  while (addBlankLines());
  const { id } = await d.submit("Work");
  const turn = d.turn(id);
  await waitFor("git to read", addBlankLines);
  closeSync(reader);
  await d.executions.cancel(id);
  expect((await turn).phase).toBe("CANCELLED");
  expect(() => writeSync(writer, "\n")).toThrow("EPIPE");
});

test.each(["/dev/zero", "../../../pipe"])("a branch that is a link to %s is no commit", async (target) => {
  const place = sampleWorkspace({ a: "1" });
  commitAll(place.workspaceDir);
  execFileSync("mkfifo", [place.at("pipe")]);
  rmSync(place.at(".git/refs/heads/main"));
  symlinkSync(target, place.at(".git/refs/heads/main"));
  const store = openObjectStore(place.home, place.workspaceDir);
  expect(await readHeads(store, place.workspaceDir)).toEqual({ "": null });
});

test("a run goes on past FIFOs in place of every file that a turn reads", async () => {
  const fifos = "sub/.gitignore .gitattributes AGENTS.md .agents/skills/a/SKILL.md .env package.json Makefile run.sh";
  const calls = [
    sh(`mkdir -p sub .agents/skills/a; mkfifo ${fifos}; echo needle > sub/file`),
    { name: "grep", args: { pattern: "needle" } },
    { name: "read_file", args: { file_path: "run.sh" } },
    { name: "write_file", args: { file_path: "sub/file", content: "new" } },
    sh("echo done || { npm test; make; sh run.sh; }"),
  ];
  const d = await drive({ script: [...calls.map((call) => ({ calls: [call] })), { text: "Done." }] });
  let execution = await d.run("Make pipes");
  while (execution.phase === "WAITING_FOR_APPROVAL") execution = await d.answer(execution, "approve");
  expect(execution.phase).toBe("COMPLETED");
  const outputs = execution.tool_calls.map(({ output }) => output);
  expect(outputs[1]).toContain("sub/file:1:needle");
  expect(outputs[2]).toContain("not a regular file");
  expect(outputs[4]).toContain("done");
});
