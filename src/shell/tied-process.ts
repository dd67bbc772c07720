// A helper program, such as an MCP server or an external engine, that must not outlive the worker.

import { spawn } from "node:child_process";
import { errorMessage } from "../domain/errors.js";
import { waitAtMost } from "../domain/time.js";
import { signalGroup } from "../os/processes.js";
import { markScript } from "./process-marks.js";

const DRAIN_MS = 500;
const KILL_MS = 5000;
const KEPT_STDERR_CHARS = 16_384;
const SHOWN_STDERR_LINES = 8;

// Descriptor 3 is a pipe from the worker, and closes however the worker dies. A watcher in the program's process group
// then ends the whole group.
const watcherScript = (beforeKill: string): string =>
  `(trap '' TERM; read -r _ <&3; ${beforeKill}kill -KILL 0) >/dev/null 2>&1 &\nexec "$@" 3<&-`;

interface TiedOptions {
  cwd: string;
  env: Record<string, string>;
  /** Whether a dead worker's program first gets SIGTERM, and two seconds. */
  mayLinger: boolean;
}

export function spawnTied(argv: readonly string[], { cwd, env, mayLinger }: TiedOptions) {
  const script = markScript() + watcherScript(mayLinger ? "kill -TERM 0; command -p sleep 2; " : "");
  const child = spawn("/bin/sh", ["-c", script, "sh", ...argv], {
    cwd,
    env,
    stdio: ["pipe", "pipe", "pipe", "pipe"],
    detached: true,
  });
  let stderr = "";
  let reaped = false;

  const send = (signal: NodeJS.Signals): void => {
    if (!reaped) signalGroup(child.pid, signal);
  };

  const drained = new Promise((done) => child.once("close", done));
  const ended = new Promise<string>((done) => {
    child.on("error", (error) => done(`could not be started (${errorMessage(error)})`));
    child.once("exit", (code, signal) => done(signal ? `was ended by ${signal}` : `exited with code ${code}`));
  }).then(async (cause) => {
    send("SIGKILL");
    reaped = true;
    // Its last answer may still be in the pipe, which a process outside the group may also hold open.
    await waitAtMost(DRAIN_MS, drained);
    for (const stream of child.stdio ?? []) stream?.destroy();
    const lastLines = stderr.trim().split("\n").slice(-SHOWN_STDERR_LINES).join(" ").replace(/\s+/g, " ");
    return lastLines ? `${cause}, after printing: ${lastLines}` : cause;
  });

  // Out of descriptors, Node makes no pipes and reports the cause later.
  if (!child.stdio) throw new Error("the worker has too many open files");
  // A broken pipe is reported through the exit that caused it.
  for (const stream of child.stdio) stream?.on("error", () => {});
  child.stderr.setEncoding("utf8").on("data", (text: string) => {
    stderr = (stderr + text).slice(-KEPT_STDERR_CHARS);
  });

  return {
    stdin: child.stdin,
    stdout: child.stdout,
    /** Resolves when the whole group has ended, with a clause such as "exited with code 1". */
    ended,
    kill: () => send("SIGKILL"),
    /** Closes its input, and gives it `leaveMs` to leave, then `termMs` after SIGTERM. */
    async end(leaveMs: number, termMs: number) {
      child.stdin.end();
      await waitAtMost(leaveMs, ended);
      send("SIGTERM");
      await waitAtMost(termMs, ended);
      send("SIGKILL");
      await waitAtMost(KILL_MS, ended);
    },
  };
}
