import { afterEach, expect, test, vi } from "vitest";
import { describeCheckout } from "../../src/workspace/checkout.js";
import { fetched } from "../fleet/programs.js";
import { bash } from "../policy/repository.js";
import { tempDir } from "../support/temp-dir.js";

afterEach(() => vi.unstubAllEnvs());

test.each(["files", "reftable"])("the branch is read from a repository that keeps its refs as %s", async (format) => {
  // Reftable came with git 2.45.
  if (!bash("/", "git init -h 2>&1 || true").includes("ref-format"))
    vi.stubEnv("PATH", `${fetched("git")}:${process.env.PATH}`);
  const path = tempDir();
  const readBranch = async () => (await describeCheckout({ kind: "directory", path })).branch;
  bash(path, `git init -q --ref-format=${format} -b fix/größe`);
  expect(await readBranch()).toBe("fix/größe");
  bash(path, "git -c user.name=Me -c user.email=me@example.com commit -q --allow-empty -m First; git tag fix/größe");
  expect(await readBranch()).toBe("fix/größe");
  bash(path, "git checkout -q --detach");
  expect(await readBranch()).toBeNull();
});
