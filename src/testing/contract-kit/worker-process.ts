// The kit's side of the process in which the adapter runs, and the messages between the two.
import { fork } from "node:child_process";
import { distPath } from "../../config/dist.js";
import type { RunnerConfigInput } from "../../config/runner-config.js";
import type { Environment } from "../../domain/environment.js";
import type { Failure } from "../../domain/errors.js";
import type { HarnessCapabilities } from "../../harness/port.js";
import { signalGroup } from "../../os/processes.js";

/** An awkward moment at which the turn is aborted: as the adapter is handed it, or as the adapter makes a call. */
export type AbortPoint = "start" | "call";

export type WorkerRequest =
  | { kind: "start"; moduleUrl: string; harness: string; config: RunnerConfigInput; stopMs: number }
  | { kind: "turn"; executionId: string; abortAt?: AbortPoint }
  | { kind: "abort"; executionId: string }
  | { kind: "shutdown" };

export interface WorkerReply {
  capabilities?: HarnessCapabilities;
  failure?: Failure;
}

export type WorkerMessage = ({ kind: "reply"; id: number } & WorkerReply) | { kind: "breach"; breach: string };

const KEPT_STDERR_CHARS = 2000;

export type WorkerProcess = ReturnType<typeof forkWorker>;

export function forkWorker(env: Environment, execArgv: string[], onBreach: (breach: string) => void) {
  const child = fork(distPath("contract-worker.js"), {
    env,
    execArgv,
    detached: true,
    stdio: ["ignore", "ignore", "pipe", "ipc"],
  });
  let stderr = "";
  child.stderr?.setEncoding("utf8").on("data", (text) => {
    stderr = (stderr + text).slice(-KEPT_STDERR_CHARS);
  });
  let alive = true;
  const exited = new Promise<number | string>((resolve) => {
    const end = (how: number | string): void => {
      alive = false;
      resolve(how);
    };
    child.on("error", (error) => end(error.message)).on("exit", (code, signal) => end(code ?? String(signal)));
  });

  const waiting = new Map<number, (reply: WorkerReply) => void>();
  child.on("message", (message: WorkerMessage) => {
    if (message.kind === "breach") onBreach(message.breach);
    else waiting.get(message.id)?.(message);
  });
  // The channel closes after its last message, where the exit can overtake one.
  const disconnected = new Promise((resolve) => child.once("disconnect", resolve).once("error", resolve));

  return {
    /** Resolves to its exit code or signal. */
    exited,
    isAlive: () => alive,
    /** Rejects only if the process dies first. */
    send: (request: WorkerRequest) =>
      new Promise<WorkerReply>((resolve, reject) => {
        const id = waiting.size;
        waiting.set(id, resolve);
        child.send({ id, request }, () => {});
        void Promise.all([exited, disconnected]).then(([how]) =>
          reject(new Error(`The adapter's process ended (${how}). ${stderr}`.trim())),
        );
      }),
    /** As when a worker crashes. Commands are in other process groups, and live on. */
    async kill(): Promise<void> {
      if (alive) signalGroup(child.pid, "SIGKILL");
      await exited;
      child.stderr?.destroy();
    },
  };
}
