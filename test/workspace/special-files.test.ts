import { execFileSync } from "node:child_process";
import { rmSync, symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { listIgnored, readHeads } from "../../src/workspace/beyond-undo.js";
import { openLedger } from "../../src/workspace/ledger.js";
import { openObjectStore } from "../../src/workspace/object-store.js";
import { drive, sh } from "../turn/driver.js";
import { commitAll, sampleWorkspace } from "./sample.js";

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
