import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { copyProject, testsPass } from "../../../src/cli/demo/demo.js";
import { demoReply } from "../../../src/cli/demo/script.js";
import { toCallResult } from "../../../src/domain/call-result.js";
import { tempDir } from "../../support/temp-dir.js";

/** Plays the script on a real copy of the project. Each decision is an action, or a command to run instead. */
async function play(decisions) {
  const cwd = tempDir();
  await copyProject(cwd, process.env);
  const perform = ({ name, args }) => {
    if (name === "execute") {
      const decision = decisions.shift();
      if (decision === "skipped" || decision === "rejected") return { state: decision, comment: "no" };
      const editedArgs = decision === "approved" ? null : { command: decision };
      const { stdout, status } = spawnSync("bash", ["-c", (editedArgs ?? args).command], {
        cwd,
        env: { PATH: process.env.PATH },
      });
      return { state: "completed", editedArgs, outcome: { text: `${stdout}[exit code ${status}]` } };
    }
    const text = readFileSync(join(cwd, args.file_path), "utf8");
    if (name === "edit_file") writeFileSync(join(cwd, args.file_path), text.replace(args.old_string, args.new_string));
    return { state: "completed", outcome: { text } };
  };
  const messages = [];
  for (let results = []; ; ) {
    const { text, calls = [] } = demoReply({ messages, results });
    messages.push({ role: "assistant", text, calls });
    if (calls.length === 0) return { said: messages.map(({ text }) => text).join("\n"), fixed: await testsPass(cwd) };
    results = calls.map((call) => ({ ...call, ...toCallResult(perform(call)) }));
  }
}

test.each([
  [["approved", "approved"], /One test fails.*the tests pass/s, true],
  [["rejected"], /nothing has changed/, false],
  [["skipped", "rejected"], /You skipped that.*You rejected the test run, so the fix is untested/s, true],
  [["node --test", "true"], /One test fails.*in place of the tests, so the fix is untested/s, true],
  [["approved", "git checkout -q . && node --test"], /a test still fails/, false],
  [["echo > src/split.js"], /leave it alone/, false],
])("after %j the demo's model says only what is true", async (decisions, said, fixed) => {
  expect(await play([...decisions])).toEqual({ said: expect.stringMatching(said), fixed });
});

test("without git the demo says what to install", async () => {
  await expect(copyProject(tempDir(), { PATH: tempDir() })).rejects.toMatchObject({ code: "git_missing" });
});
