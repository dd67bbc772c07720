import { spawn } from "node:child_process";
import { type Failure, HoldfastError } from "../domain/errors.js";
import type { Logger } from "../domain/logger.js";
import type { RunAddress } from "./claim.js";
import { newTag, TAG_VARIABLE } from "./process-marks.js";
import { type Launch, PROTOCOL_VERSION, type SupervisorMessage } from "./protocol.js";

export interface SupervisorOptions {
  home: string;
  /** The bundled `supervisor.js`. */
  supervisorPath: string;
  log: Logger;
}

/** A worker's channel to a supervisor of its own. */
export function connectSupervisor({ home, supervisorPath, log }: SupervisorOptions) {
  const child = spawn(process.execPath, [supervisorPath, home], {
    cwd: "/",
    // Whatever descends from it is then known to be a command's, whatever that does to its own marks.
    env: { [TAG_VARIABLE]: newTag() },
    detached: true,
    stdio: ["ignore", "ignore", "ignore", "ipc"],
  });
  const awaitingHandled = new Map<number, (failure?: Failure) => void>();
  const awaitingEnded = new Map<number, () => void>();
  let lastId = 0;
  let waiting = 0;
  let isOpen = true;

  const close = (): void => {
    isOpen = false;
    if (child.connected) child.disconnect();
    for (const callback of [...awaitingHandled.values(), ...awaitingEnded.values()]) callback();
    awaitingHandled.clear();
    awaitingEnded.clear();
  };

  const ready = new Promise<void>((resolve, reject) => {
    const fail = (message: string): void => {
      reject(new HoldfastError("internal", message));
      close();
    };
    const cannotStart = `The command supervisor, ${supervisorPath}, did not start`;
    child.on("error", (error) => fail(`${cannotStart} (${error.message}); check the machine's process limits.`));
    child.on("exit", (code, signal) => {
      if (code !== 0) log.warn({ pid: child.pid, code, signal }, "supervisor.died");
      if (code) fail(`${cannotStart} (exit code ${code}); install Holdfast again.`);
      // If a signal ended it before it was ready, a request that waited for it counts as not started.
      resolve();
      close();
    });
    child.on("disconnect", close);
    child.on("message", (message: SupervisorMessage) => {
      if (message.kind === "handled") {
        awaitingHandled.get(message.id)?.(message.failure);
        awaitingHandled.delete(message.id);
        if (message.failure) awaitingEnded.delete(message.id);
      } else if (message.kind === "ended") {
        awaitingEnded.get(message.id)?.();
        awaitingEnded.delete(message.id);
      } else if (message.version === PROTOCOL_VERSION) {
        log.debug({ pid: child.pid }, "supervisor.started");
        resolve();
      } else {
        fail("Holdfast was upgraded while this worker ran; restart the worker.");
      }
    });
  });
  // A supervisor started ahead of need may fail with nobody waiting.
  ready.catch(() => {});

  // The supervisor keeps the worker alive only while a request waits for it.
  const addWaiting = (change: number): void => {
    waiting += change;
    for (const handle of [child, child.channel]) handle?.[waiting > 0 ? "ref" : "unref"]();
  };
  addWaiting(0);

  return {
    isOpen: () => isOpen,
    /** Resolves when the supervisor has handled the request or has gone. `onEnded` is a hint to look at the claim. */
    async start(run: RunAddress, launch: Launch, onEnded: () => void): Promise<Failure | undefined> {
      addWaiting(1);
      try {
        await ready;
        if (!isOpen) return undefined;
        const id = ++lastId;
        awaitingEnded.set(id, onEnded);
        return await new Promise((resolve) => {
          awaitingHandled.set(id, resolve);
          child.send({ id, run, ...launch }, (error) => error && close());
        });
      } finally {
        addWaiting(-1);
      }
    },
    close,
  };
}
