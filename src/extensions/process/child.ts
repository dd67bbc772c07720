// One extension process, from its start until it is gone.

import { type ChildProcess, spawn } from "node:child_process";
import { constants } from "node:os";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import type { Limits } from "../../api/extension-manifest.js";
import { errorMessage } from "../../domain/errors.js";
import { tryParseJson } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { createQueue } from "../../domain/queue.js";
import { waitAtMost } from "../../domain/time.js";
import { tryOrUndefined } from "../../os/files.js";
import { processTable, signalGroup } from "../../os/processes.js";
import { findTrustedProgram, SYSTEM_PATH } from "../../os/programs.js";
import { markScript } from "../../shell/process-marks.js";
import type { Invocation } from "../../shell/sandbox/sandbox.js";
import { CHANNEL_FD, type Job, type Message, type Reply, type Result, type WorkspaceRequest } from "./protocol.js";

const DRAIN_MS = 1000;

/** How long after its time is up a process is killed without the worker's help. */
export const WATCHER_GRACE_SECONDS = 2;

// Descriptor 3 is a pipe from the worker, and closes however the worker dies. The timeout covers one that is frozen.
const WATCHER_SCRIPT = `${markScript()}(read -r -t "$1" -u 3 _; kill -KILL 0) </dev/null >/dev/null 2>&1 ${CHANNEL_FD}>&- &
ulimit -c 0; ulimit -t $(($2 + 1)); ulimit -S -t "$2"; ulimit -d "$3" 2>/dev/null; ulimit -f ${LIMITS.extensions.scratchFileBytes / 1024}
shift 3; exec "$@" 3<&-`;

const path = z.string().max(4096);
const messageSchema: z.ZodType<Message> = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("result"), failed: z.boolean(), text: z.string() }),
  z.object({
    kind: z.literal("request"),
    id: z.int(),
    request: z.union([
      z.object({ method: z.enum(["read", "list"]), path }),
      z.object({ method: z.literal("write"), path, text: z.string() }),
    ]),
  }),
]);

interface ChildOptions {
  invocation: Invocation;
  job: Job;
  limits: Limits;
  /** Ends the process early. Its reason is the sentence that says why. */
  stop: AbortSignal;
  serve(request: WorkspaceRequest): Promise<unknown>;
}

/** Resolves once every process of the run is gone, and nothing that it asked for is still being done. */
export async function runChild(options: ChildOptions): Promise<Result & { printed: string }> {
  const { invocation, job, limits, stop, serve } = options;
  if (stop.aborted) return { failed: true, text: errorMessage(stop.reason), printed: "" };
  const bounds = [
    limits.wall_seconds + WATCHER_GRACE_SECONDS,
    limits.cpu_seconds,
    (limits.heap_mb + LIMITS.extensions.offHeapMb) * 1024,
  ];
  const child = spawn(
    findTrustedProgram("bash", SYSTEM_PATH, []) ?? "/bin/bash",
    ["--noprofile", "--norc", "-c", WATCHER_SCRIPT, "bash", ...bounds.map(String), ...invocation.argv],
    { cwd: job.scratchDir, env: invocation.environment, stdio: Array(CHANNEL_FD + 1).fill("pipe"), detached: true },
  );
  const channel = child.stdio[CHANNEL_FD] as Readable;
  const printed: Buffer[] = [];
  let printedBytes = 0;
  let sentBytes = 0;
  let requests = 0;
  const serving = createQueue();
  let result: Result | undefined;
  const over = new AbortController();
  const end = (outcome?: Result): void => {
    result ??= outcome;
    over.abort();
  };
  const fail = (text: string): void => end({ failed: true, text });
  const send = (line: Job | Reply) => new Promise((sent) => child.stdin?.write(`${JSON.stringify(line)}\n`, sent));
  const whenOver = new Promise((resolve) => over.signal.addEventListener("abort", resolve));

  function receive(line: string): void {
    const message = messageSchema.safeParse(tryParseJson(line)).data;
    if (!message) fail("The extension wrote to Holdfast's own channel, and was stopped.");
    else if (message.kind === "result") {
      if (Buffer.byteLength(message.text) <= LIMITS.extensions.resultBytes) end(message);
      else fail(`The result is over ${LIMITS.extensions.resultBytes} bytes; return less.`);
    } else if (++requests > LIMITS.extensions.workspaceRequests)
      fail(`The extension used the workspace over ${LIMITS.extensions.workspaceRequests} times.`);
    else {
      // One at a time, and only as fast as the replies are read.
      void serving.add(async () => {
        if (over.signal.aborted) return;
        const reply = await serve(message.request).then(
          (value) => ({ value }),
          (error: unknown) => ({ error: errorMessage(error) }),
        );
        await Promise.race([send({ id: message.id, ...reply }), whenOver]);
      });
    }
  }

  for (const stream of [child.stdout, child.stderr]) {
    stream?.on("data", (chunk: Buffer) => {
      printedBytes += chunk.length;
      if (printedBytes <= LIMITS.extensions.printedBytes) printed.push(chunk);
      else fail(`The extension printed over ${LIMITS.extensions.printedBytes} bytes, and was stopped.`);
    });
  }
  channel.on("data", (chunk: Buffer) => {
    sentBytes += chunk.length;
    if (sentBytes <= LIMITS.extensions.sentBytes) return;
    fail(`The extension returned or wrote over ${LIMITS.extensions.sentBytes} bytes, and was stopped.`);
    channel.destroy();
  });
  // A broken pipe is reported through the exit that caused it.
  for (const stream of child.stdio) stream?.on("error", () => {});
  createInterface({ input: channel })
    .on("line", receive)
    .on("error", () => {});
  const closed = new Promise((resolve) => child.once("close", resolve));
  child.once("error", (error) => fail(`The extension could not be started (${errorMessage(error)}).`));
  child.once("exit", () => end());
  stop.addEventListener("abort", () => fail(errorMessage(stop.reason)), { signal: over.signal });
  const late = `The extension took longer than ${limits.wall_seconds} s, and was stopped.`;
  const timer = setTimeout(fail, limits.wall_seconds * 1000, late);
  void send(job);

  await whenOver;
  clearTimeout(timer);
  await killAll(child);
  // A process that exits by itself may have left its result in the pipe.
  await waitAtMost(DRAIN_MS, closed);
  for (const stream of child.stdio) stream?.destroy();
  await serving.idle();
  const output = Buffer.concat(printed).toString();
  return { ...(result ?? { failed: true, text: explainExit(child, output, limits) }), printed: output };
}

/** The sandbox's processes are in a session of their own, and die a moment after the group that started them. */
async function killAll({ pid: leader }: ChildProcess): Promise<void> {
  if (leader === undefined) return;
  const table = await processTable.list();
  const members = new Set(table.filter(({ group }) => group === leader));
  for (const member of members) for (const other of table) if (other.parent === member.pid) members.add(other);
  if (members.size > 0) signalGroup(leader, "SIGKILL");
  for (const { pid, start } of members) {
    while ((await processTable.find(pid))?.start === start) {
      tryOrUndefined(() => process.kill(pid, "SIGKILL"));
      await sleep(2);
    }
  }
}

function explainExit({ exitCode, signalCode }: ChildProcess, printed: string, limits: Limits): string {
  // The sandbox reports a signal as a shell does.
  const signal = signalCode ?? Object.entries(constants.signals).find(([, n]) => n + 128 === exitCode)?.[0];
  if (signal === "SIGXCPU") return `The extension used more than ${limits.cpu_seconds} s of CPU, and was stopped.`;
  if (signal && /out of memory/i.test(printed)) return `The extension ran out of its ${limits.heap_mb} MB of heap.`;
  if (signal) return `The extension was ended by ${signal}.`;
  const hint = exitCode === 0 ? "; it may have awaited something that never happens" : "";
  return `The extension exited with code ${exitCode} before it gave a result${hint}.`;
}
