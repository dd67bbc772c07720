import { readFileSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { endProcess, identifyProcess, processTable } from "../../src/os/processes.js";

vi.mock("node:fs", { spy: true });

test.runIf(process.platform === "linux")(
  "without descriptors the local stack's checks do not throw, and a command's process is not taken for dead",
  async () => {
    vi.mocked(readFileSync).mockImplementation(() => {
      throw Object.assign(new Error("too many open files"), { code: "EMFILE" });
    });
    onTestFinished(() => void vi.mocked(readFileSync).mockReset());
    expect(identifyProcess(process.pid)).toBeUndefined();
    await expect(endProcess({ pid: process.pid, start: "another boot/1" }, 0)).resolves.toBeUndefined();
    await expect(processTable.find(process.pid)).rejects.toMatchObject({ code: "EMFILE" });
  },
);
