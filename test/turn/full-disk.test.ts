import { spawnSync } from "node:child_process";
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { expect, type TestContext, test, vi } from "vitest";
import { makeStagingDir } from "../../src/workspace/live-files.js";
import { afterThisTest } from "../support/cleanup.js";
import { tempDir } from "../support/temp-dir.js";
import { drive, sh } from "./driver.js";

function mountSmallDisk(skip: TestContext["skip"]): string {
  const disk = tempDir();
  const mounted = spawnSync("mount", ["-t", "tmpfs", "-o", "size=8m", "tmpfs", disk]).status === 0;
  skip(!mounted, "mounting a small file system needs root on Linux");
  afterThisTest(() => void spawnSync("umount", ["--lazy", disk]));
  return disk;
}

test("a write that a full disk keeps from being staged leaves nothing in the workspace", async ({ skip }) => {
  const disk = mountSmallDisk(skip);
  spawnSync("sh", ["-c", "cat /dev/zero > filler"], { cwd: disk });
  await expect(makeStagingDir(join(disk, "staged"))).rejects.toThrow("ENOSPC");
  expect(readdirSync(disk)).toEqual(["filler"]);
});

test("a full disk fails loudly, runs nothing twice, and leaves a store and a session that still work", async ({
  skip,
}) => {
  const disk = mountSmallDisk(skip);
  vi.stubEnv("TMPDIR", disk);
  const d = await drive({ script: [{ calls: [sh("echo x >> log; cat /dev/zero > ../filler")] }, "Done.", "Done."] });
  vi.unstubAllEnvs();
  const held = await d.run("Fill the disk");
  await d.decide(held.pending_approvals[0], "approve");

  const outcome = await d.turn(held.id).then(
    ({ error }) => error?.code,
    ({ type }) => type,
  );
  expect(outcome).toBe("disk_full");

  rmSync(join(d.workspace, "..", "filler"));
  const recovered = await d.turn(held.id);
  if (recovered.pending_approvals.length > 0) await d.answer(recovered, "skip");
  expect((await d.run({ message: "Go on", session_id: held.session_id })).phase).toBe("COMPLETED");
  expect(d.read("log")).toBe("x\n");
  const database = new Sqlite(join(d.home, "holdfast.db"), { readonly: true });
  expect(database.pragma("integrity_check", { simple: true })).toBe("ok");
  database.close();
});
