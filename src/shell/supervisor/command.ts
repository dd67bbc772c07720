// One command under the supervisor: spawn it behind a gate, claim its run, open the gate, record its exit.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, existsSync, fstatSync, fsync } from "node:fs";
import { open } from "node:fs/promises";
import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { createMask } from "../../domain/mask.js";
import { type ProcessId, processTable } from "../../os/processes.js";
import { claimPath, type Exit, type HeldClaim, recordExit, spoolPath, syncClaims, takeClaim } from "../claim.js";
import { markScript, newTag, TAG_VARIABLE } from "../process-marks.js";
import { killTrees } from "../process-tree.js";
import type { Launch, StartRequest } from "../protocol.js";
import { capture, createSpool, takePipe } from "./output.js";

const WATCH_MS = 1000;
const JOURNALLED_WITHIN_MS = 100;

const GATE = `${markScript(`"$${TAG_VARIABLE}"`)}read -r HOLDFAST_GATE && exec "$@" </dev/null`;

interface Command extends HeldClaim {
  gated: Awaited<ReturnType<typeof spawnGated>>;
  output: ReturnType<typeof capture>;
  spool: ReturnType<typeof createSpool>;
}

let self: ProcessId | undefined;

/**
 * Starts the command unless its run is claimed already. The process comes first and waits at its gate, so that the
 * claim can name it: whoever finds a claim can find the processes, at whatever point the supervisor dies.
 */
export async function startCommand(request: StartRequest, onEnded: () => void): Promise<void> {
  const { run } = request;
  const spool = createSpool(spoolPath(run), createMask(request.masked).stream());
  const { readFd, writeFd } = takePipe(run.commandsDir);
  const output = capture(readFd, spool.write);
  const gated = await spawnGated(request, writeFd);

  let held: HeldClaim | undefined;
  try {
    self ??= await findProcessId(process.pid);
    const [boot, leader] = await Promise.all([processTable.boot(), findProcessId(gated.pid)]);
    held = takeClaim(run, request.executionId, { boot, supervisor: self, leader, tag: gated.tag });
  } finally {
    if (!held) gated.dismiss();
  }
  if (!held) return;

  spool.open();
  void supervise({ ...held, gated, output, spool }, request, onEnded);
  await syncClaims(run.commandsDir).then(gated.open, (error: unknown) => {
    spool.write(Buffer.from(`The command was not run, because its claim could not be saved: ${error}\n`));
    gated.dismiss();
  });
}

/**
 * A process in a session of its own that becomes the command when told to, and exits if the supervisor dies first.
 * Takes `outputFd` over.
 */
async function spawnGated({ argv, cwd, environment }: Launch, outputFd: number) {
  const tag = newTag();
  try {
    const child = spawn("/bin/sh", ["-c", GATE, "holdfast", ...argv], {
      cwd,
      env: { ...environment, [TAG_VARIABLE]: tag },
      detached: true,
      stdio: ["pipe", outputFd, outputFd],
    });
    const { pid, stdin } = child;
    if (pid === undefined || !stdin) throw (await once(child, "error"))[0];
    stdin.on("error", () => {});
    const exited = new Promise<Pick<Exit, "code" | "signal">>((resolve) => {
      child.once("exit", (code, signal) =>
        resolve({ code: code ?? 128 + (signal ? constants.signals[signal] : 0), signal }),
      );
    });
    return { pid, tag, exited, open: (): void => void stdin.end("\n"), dismiss: (): void => void stdin.end() };
  } finally {
    closeSync(outputFd);
  }
}

async function findProcessId(pid: number): Promise<ProcessId> {
  const found = await processTable.find(pid);
  if (!found) throw new Error(`Process ${pid} is not in the process table`);
  return { pid, start: found.start };
}

async function supervise(command: Command, request: StartRequest, onEnded: () => void): Promise<void> {
  const { claim, fd, gated, output, spool } = command;
  const startedAt = performance.now();
  let killing: Promise<unknown> | undefined;
  const kill = (): void => {
    killing ??= killTrees([claim]).catch(() => {
      killing = undefined;
    });
  };
  let timedOut = false;
  const deadline = setTimeout(() => {
    timedOut = true;
    kill();
  }, request.timeoutMs);
  const watch = setInterval(() => {
    // Once its session or the home is deleted, nobody could ever find the command to stop it.
    const isDeleted = fstatSync(fd).nlink === 0 && !existsSync(claimPath(request.run));
    if (isDeleted || (timedOut && !claim.exit)) kill();
  }, WATCH_MS);

  const status = await gated.exited;
  const durationMs = Math.ceil(performance.now() - startedAt);
  clearTimeout(deadline);
  await killing;
  await output.finish();
  claim.exit = { ...status, timed_out: timedOut, duration_ms: durationMs, ...spool.close() };
  await recordExit(command, claim.exit);
  onEnded();

  // A power cut before the sync leaves an unknown outcome, which is safe.
  await sleep(JOURNALLED_WITHIN_MS);
  await syncOutcome(fd, spoolPath(request.run)).catch(() => {});
  await output.closed;
  clearInterval(watch);
  closeSync(fd);
}

/** A worker removes the spool once the journal has the outcome, and then nothing here has to last. */
async function syncOutcome(claimFd: number, spoolFile: string): Promise<void> {
  if (!existsSync(spoolFile)) return;
  const spool = await open(spoolFile);
  await Promise.all([promisify(fsync)(claimFd), spool.sync().finally(() => spool.close())]);
}
