import { expect, onTestFinished, test, vi } from "vitest";
import { surveyWorkspace } from "../../../src/shell/sandbox/survey.js";
import { bash, PRIVATE_KEY } from "../../policy/repository.js";
import { tempDir, writeFiles } from "../../support/temp-dir.js";

test("a directory that was remembered is looked at again when a name or a key appears in it", async () => {
  const dir = tempDir({ "target/a/b.o": "", "certs/tls.pem": "public", "gone/.env": "" });
  // Until the clock of the file system has moved on, a change would leave a directory's time as it was.
  bash(dir, "touch ./tick; until touch ./tock && [ ./tock -nt ./tick ]; do :; done");
  // Every directory is then old enough to be remembered.
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 60_000 });
  onTestFinished(() => void vi.useRealTimers());
  expect(await surveyWorkspace(dir, "/home")).toMatchObject({ credentialFiles: ["gone/.env"], gitDirs: [] });
  bash(dir, "git init -q target/lib; mv gone moved");
  writeFiles(dir, { "target/a/.env": "", "certs/tls.pem": PRIVATE_KEY });
  expect(await surveyWorkspace(dir, "/home")).toMatchObject({
    credentialFiles: ["certs/tls.pem", "moved/.env", "target/a/.env"],
    gitDirs: ["target/lib/.git"],
  });
});
