import { existsSync, readFileSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { paced, untilCancelled, withCancellation } from "../../src/os/cancellation.js";
import { identifyProcess } from "../../src/os/processes.js";
import { ProgramTimeoutError, readProgramOutput, runProgram } from "../../src/os/run-program.js";
import { sampleWorkspace } from "../workspace/sample.js";

const PATIENT = { timeoutMs: 600_000 };
const POLL = { timeout: 60_000 };

test("a program gets its input, and its output and exit code come back", async () => {
  const ran = await runProgram("sh", ["-c", "cat; echo no >&2; exit 3"], { ...PATIENT, input: [Buffer.from("hi")] });
  expect(ran).toEqual({ exitCode: 3, stdout: Buffer.from("hi"), stderr: "no\n", isCut: false });
  await expect(readProgramOutput("/no/such/program", [], PATIENT)).rejects.toMatchObject({ code: "ENOENT" });
});

test("a program that prints without end is stopped at the bound", async () => {
  const ran = await runProgram("yes", [], { ...PATIENT, maxOutputBytes: 6 });
  expect(ran).toMatchObject({ stdout: Buffer.from("y\ny\ny\n"), isCut: true });
});

test("a program that ignores SIGTERM ends at its deadline", async () => {
  const ran = runProgram("sh", ["-c", "trap '' TERM; sleep 600"], { timeoutMs: 50 });
  await expect(ran).rejects.toThrow(ProgramTimeoutError);
});

test("an inherited cancel kills a program and its children, and spares shielded work", async () => {
  const { workspaceDir: cwd, at } = sampleWorkspace();
  const cancel = new AbortController();
  const ran = withCancellation(cancel.signal, async () => {
    await setImmediate();
    return runProgram("sh", ["-c", "sleep 600 & echo $! > draft; mv draft pid; wait"], { ...PATIENT, cwd });
  });
  await expect.poll(() => existsSync(at("pid")), POLL).toBe(true);
  cancel.abort(new Error("Cancelled"));
  await expect(ran).rejects.toThrow("Cancelled");
  await expect.poll(() => identifyProcess(Number(readFileSync(at("pid"), "utf8"))), POLL).toBeUndefined();

  const shielded = () => withCancellation(undefined, () => readProgramOutput("echo", ["on"], PATIENT));
  expect(await withCancellation(cancel.signal, shielded)).toBe("on\n");
});

test("a paced loop lets the event loop turn, and ends at a cancel", async () => {
  const cancel = new AbortController();
  void setImmediate().then(() => cancel.abort(new Error("Cancelled")));
  const endless = { [Symbol.iterator]: () => ({ next: () => ({ done: false, value: 0 }) }) };
  const loop = withCancellation(cancel.signal, async () => {
    for await (const _ of paced(endless));
  });
  await expect(loop).rejects.toThrow("Cancelled");
});

test("work that never hears of a cancel is left behind", async () => {
  const cancel = new AbortController();
  const work = untilCancelled(cancel.signal, 1, () => new Promise(() => {}));
  cancel.abort(new Error("Cancelled"));
  await expect(work).rejects.toThrow("Cancelled");
});
