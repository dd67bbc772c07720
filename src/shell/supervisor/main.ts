/** Runs commands for the worker that started it, and stays until that worker has gone and they have ended. */
import { closeSync, readdirSync, readFileSync } from "node:fs";
import { toFailure } from "../../domain/errors.js";
import { PROTOCOL_VERSION, type StartRequest, type SupervisorMessage } from "../protocol.js";
import { startCommand } from "./command.js";

const O_CLOEXEC = 0o2000000;
const CHANNEL_FD = 3;

// Not "node", so that a command's `pkill node` does not cost it its own outcome.
process.title = `holdfast-supervisor ${process.argv[2] ?? ""}`;
closeInheritedDescriptors();

function send(message: SupervisorMessage): void {
  // The callback swallows the error of a worker that has just died.
  if (process.connected) process.send?.(message, () => {});
}

process.on("message", (request: StartRequest) => {
  const { id } = request;
  startCommand(request, () => send({ kind: "ended", id })).then(
    () => send({ kind: "handled", id }),
    (error: unknown) => send({ kind: "handled", id, failure: toFailure(error) }),
  );
});

// Dying would turn every running command into an unknown outcome, so a polite signal only ends the intake.
for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) {
  process.on(signal, () => process.connected && process.disconnect());
}
// Left alone, SIGUSR1 would open Node's debugger to every local user.
process.on("SIGUSR1", () => {});

send({ kind: "ready", version: PROTOCOL_VERSION });

/**
 * On Linux, Node passes on any high descriptor that the worker was started with, such as a script's lock or pipe.
 * A command must not get it, least of all in a sandbox. Node's own descriptors all close on exec.
 */
function closeInheritedDescriptors(): void {
  if (process.platform !== "linux") return;
  for (const fd of readdirSync("/proc/self/fdinfo").map(Number)) {
    try {
      const flags = /^flags:\s*(\d+)/m.exec(readFileSync(`/proc/self/fdinfo/${fd}`, "latin1"))?.[1];
      if (fd > CHANNEL_FD && flags && !(Number.parseInt(flags, 8) & O_CLOEXEC)) closeSync(fd);
    } catch {
      // The listing's own descriptor.
    }
  }
}
