import { spawn } from "node:child_process";
import { Readable, Writable } from "node:stream";
import { ndJsonStream, type Stream } from "@agentclientprotocol/sdk";
import { messageOf } from "../../domain/errors.js";
import { atMost } from "../../tools/mcp/link.js";

const KEPT_STDERR_CHARS = 1000;
const SAVE_GRACE_MS = 5000;
const TERM_GRACE_MS = 500;

// Descriptor 3 is a pipe from the worker, and closes however the worker dies. A watcher in the agent's process group
// then ends the whole group.
const WATCHED = `(trap '' TERM; read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 &
exec "$@" 3<&-`;

export interface AgentProcess {
  stream: Stream;
  /** Resolves, with the cause in words, when the process has ended. */
  ended: Promise<string>;
  /** `saving` gives the agent time to store its conversation and leave by itself. */
  end(options: { saving: boolean }): Promise<void>;
}

export function startAgentProcess(argv: string[], cwd: string, env: Record<string, string>): AgentProcess {
  const child = spawn("/bin/sh", ["-c", WATCHED, "sh", ...argv], {
    cwd,
    env,
    stdio: ["pipe", "pipe", "pipe", "pipe"],
    detached: true,
  });
  let stderr = "";
  let reaped = false;
  // A broken pipe is reported through the exit that caused it.
  for (const stream of child.stdio) stream?.on("error", () => {});
  child.stderr.setEncoding("utf8").on("data", (text: string) => {
    stderr = (stderr + text).slice(-KEPT_STDERR_CHARS);
  });

  function signalGroup(signal: NodeJS.Signals): void {
    try {
      if (child.pid && !reaped) process.kill(-child.pid, signal);
    } catch {
      // The group has already gone.
    }
  }

  const drained = new Promise((done) => child.once("close", done));
  const ended = new Promise<string>((done) => {
    child.on("error", (error) => done(`could not be started (${messageOf(error)})`));
    child.once("exit", (code, signal) => done(signal ? `was ended by ${signal}` : `exited with code ${code}`));
  }).then(async (cause) => {
    signalGroup("SIGKILL");
    reaped = true;
    await atMost(TERM_GRACE_MS, drained);
    for (const stream of child.stdio) stream?.destroy();
    const lastWords = stderr.replace(/\s+/g, " ").trim();
    return lastWords ? `${cause}, after printing: ${lastWords}` : cause;
  });

  return {
    stream: ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout) as ReadableStream<Uint8Array>),
    ended,
    async end({ saving }) {
      child.stdin.end();
      if (saving) await atMost(SAVE_GRACE_MS, ended);
      signalGroup("SIGTERM");
      await atMost(saving ? SAVE_GRACE_MS : TERM_GRACE_MS, ended);
      signalGroup("SIGKILL");
      await ended;
    },
  };
}
