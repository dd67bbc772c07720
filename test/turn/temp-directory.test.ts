import { existsSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { checkSandbox, TEMP_MOUNT, tempDirectory } from "../../src/shell/sandbox/sandbox.js";
import { hostTempDirectory } from "../../src/shell/temp-directory.js";
import { afterThisTest, tempDir } from "../support/index.js";
import { machineHas } from "../support/machine.js";
import { ALLOW_ALL, drive, sh, statuses } from "./driver.js";

const call = (name: string, args: Record<string, unknown>) => ({ name, args });
const TEMP = TEMP_MOUNT ?? "$TMPDIR";
const sandboxed = test.runIf(machineHas((await checkSandbox()).available));

sandboxed("file tools and sandboxed commands share the temp directory, which is no part of the workspace", async () => {
  const file_path = `${TEMP}/notes/a.txt`;
  const driver = await drive({
    agent: { policy: { preset: "sandbox" } },
    script: [
      {
        calls: [
          call("write_file", { file_path, content: "one\n" }),
          call("edit_file", { file_path, old_string: "one", new_string: "two" }),
          sh(`cp ${file_path} ${TEMP}/b.txt; ln -s /etc ${TEMP}/out`),
          call("delete", { file_path }),
          call("read_file", { file_path: "$TMPDIR/b.txt" }),
          call("glob", { pattern: `${TEMP}/**/*.txt` }),
          call("grep", { pattern: "two|root", regex: true, path: TEMP }),
          call("read_file", { file_path: `${TEMP}/out/passwd` }),
        ],
      },
      "Done.",
    ],
  });
  const execution = await driver.run("Work");
  expect(statuses(execution)).toEqual([...Array(7).fill("COMPLETED"), "FAILED"]);
  expect(driver.lastResults().slice(4)).toEqual([
    "     1\ttwo",
    expect.stringMatching(/^\S*\/tmp\/b\.txt$/),
    expect.stringMatching(/^\S*\/tmp\/b\.txt:1:two$/),
    expect.stringContaining("leads outside"),
  ]);
  expect(existsSync(join(driver.workspace, "tmp"))).toBe(false);
});

sandboxed("a key in the temp directory is not read unasked, and a script there is bound to its approval", async () => {
  const key = `-----BEGIN OPENSSH PRIVATE KEY-----\n${"b3BlbnNzaC1rZXktdjEAAAAA".repeat(8)}\n-----END OPENSSH PRIVATE KEY-----\n`;
  const driver = await drive({
    agent: { sandbox: true },
    script: [
      { calls: [call("write_file", { file_path: `${TEMP}/copy`, content: key })] },
      { calls: [call("read_file", { file_path: `${TEMP}/copy` })] },
      { calls: [call("write_file", { file_path: `${TEMP}/run.sh`, content: "true" }), sh(`bash ${TEMP}/run.sh`)] },
      "Done.",
    ],
  });
  const held = await driver.answer(await driver.run("Work"), "skip");
  writeFileSync(join(tempDirectory(driver.home, held.session_id), "run.sh"), "touch other");
  const again = await driver.answer(held, "approve");
  expect(again.pending_approvals).toHaveLength(1);
  expect(driver.read("other")).toBeUndefined();
});

function useSystemTemp() {
  const dir = tempDir();
  vi.stubEnv("TMPDIR", dir);
  afterThisTest(() => vi.unstubAllEnvs());
  return dir;
}

test("without a sandbox, file tools reach what mktemp makes, and nothing else in the system's temp directory", async () => {
  const system = useSystemTemp();
  writeFileSync(join(system, "other"), "someone's");
  const driver = await drive({
    agent: ALLOW_ALL,
    script: [
      { calls: [call("write_file", { file_path: "$TMPDIR/a", content: "one" }), sh('cp -v "$TMPDIR/a" "$(mktemp)"')] },
      ({ results }) => ({
        calls: [
          call("read_file", { file_path: /-> '?([^'\n]+)/.exec(results[1].text)?.[1] }),
          call("read_file", { file_path: join(system, "other") }),
        ],
      }),
      "Done.",
    ],
  });
  await driver.run("Work");
  expect(driver.lastResults()).toEqual(["     1\tone", expect.stringMatching(/leads outside.*\$TMPDIR/)]);
  expect(readdirSync(driver.workspace)).toEqual([]);
});

test("without a sandbox, a write there is held like a command, and a script there is bound to its approval", async () => {
  useSystemTemp();
  const driver = await drive({
    script: [
      { calls: [call("write_file", { file_path: "$TMPDIR/run.sh", content: "true" })] },
      { calls: [call("read_file", { file_path: "$TMPDIR/run.sh" }), sh("bash $TMPDIR/run.sh")] },
      "Done.",
    ],
  });
  const write = await driver.run("Work");
  expect(write.pending_approvals).toMatchObject([{ tool: "write_file" }]);
  const held = await driver.answer(write, "approve");
  writeFileSync(join(hostTempDirectory(driver.home, held.session_id), "run.sh"), "touch other");
  expect((await driver.answer(held, "approve")).pending_approvals).toHaveLength(1);
  expect(driver.read("other")).toBeUndefined();
});

test("an empty temp directory goes when the execution ends, and a link in its place is not used", async () => {
  useSystemTemp();
  const calls = [sh("echo $TMPDIR"), call("ls", { path: "$TMPDIR" })];
  const driver = await drive({ agent: ALLOW_ALL, script: [{ calls }, "One.", { calls }, "Two."] });
  const { session_id } = await driver.run("Work");
  const own = hostTempDirectory(driver.home, session_id);
  expect([driver.lastResults()[0], existsSync(own)]).toEqual([`${own}\n[exit code 0]`, false]);

  symlinkSync(tempDir(), own);
  await driver.run({ message: "Again", session_id });
  expect(driver.lastResults()).toEqual([expect.not.stringContaining(own), expect.stringContaining("cannot be used")]);
});
