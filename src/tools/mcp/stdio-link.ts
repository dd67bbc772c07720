import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { ReadBuffer, serializeMessage, type Transport } from "@modelcontextprotocol/client";
import { HoldfastError, messageOf } from "../../domain/errors.js";
import type { StdioServerDefinition } from "../../domain/mcp-definition.js";
import { atMost, type Link, MAX_MESSAGE_BYTES, OVERSIZE } from "./link.js";
import type { ServerVariables } from "./variables.js";

const GRACE_MS = 500;
const KEPT_STDERR_CHARS = 16_384;
const SHOWN_STDERR_LINES = 8;

// Descriptor 3 is a pipe from the worker, and closes however the worker dies. A watcher in the server's process group
// then ends the whole group. The SDK's own transport would leave a busy server, and any child of `npx`, behind.
const WATCHED = `(trap '' TERM; read -r _ <&3; kill -TERM 0; command -p sleep 2; kill -KILL 0) >/dev/null 2>&1 &
exec "$@" 3<&-`;

export function stdioLinkOf(server: StdioServerDefinition, variables: ServerVariables, workspaceDir: string): Link {
  const cwd = resolve(workspaceDir, variables.expand(server.cwd ?? "."));
  if (!existsSync(cwd)) throw new HoldfastError("invalid_agent", `its directory ${cwd} does not exist`);
  const argv = [server.command, ...(server.args ?? [])].map(variables.expand);
  const child = spawn("/bin/sh", ["-c", WATCHED, "sh", ...argv], {
    cwd,
    env: { ...variables.environment, ...variables.expandAll(server.env) },
    stdio: ["pipe", "pipe", "pipe", "pipe"],
    detached: true,
  });

  let fault: string | undefined;
  let stderr = "";
  let reaped = false;
  const signalGroup = (signal: NodeJS.Signals) => {
    try {
      if (child.pid && !reaped) process.kill(-child.pid, signal);
    } catch {
      // The group has already gone.
    }
  };
  const drained = new Promise((done) => child.once("close", done));
  const ended = new Promise<string>((done) => {
    child.on("error", (error) => done(`it could not be started (${messageOf(error)})`));
    child.once("exit", (code, signal) => done(signal ? `it was ended by ${signal}` : `it exited with code ${code}`));
  }).then(async (cause) => {
    signalGroup("SIGKILL");
    reaped = true;
    // Its last answer may still be in the pipe, which a process outside the group may also hold open.
    await atMost(GRACE_MS, drained);
    for (const stream of child.stdio) stream?.destroy();
    const lastWords = stderr.trim().split("\n").slice(-SHOWN_STDERR_LINES).join(" ").replace(/\s+/g, " ");
    fault ??= lastWords ? `${cause}, after printing: ${lastWords}` : cause;
    transport.onclose?.();
  });

  const close = async () => {
    child.stdin?.end();
    for (const signal of ["SIGTERM", "SIGKILL"] as const) {
      await atMost(GRACE_MS, ended);
      signalGroup(signal);
    }
    await atMost(10 * GRACE_MS, ended);
  };

  const incoming = new ReadBuffer({ maxBufferSize: MAX_MESSAGE_BYTES });
  const receive = (chunk: Buffer) => {
    try {
      incoming.append(chunk);
    } catch {
      fault ??= OVERSIZE;
      signalGroup("SIGKILL");
    }
    for (;;) {
      try {
        const message = incoming.readMessage();
        if (!message) return;
        transport.onmessage?.(message);
      } catch {
        // Servers log to stdout too, and such a line is no message.
      }
    }
  };

  // A broken pipe is reported through the exit that caused it.
  for (const stream of child.stdio ?? []) stream?.on("error", () => {});
  child.stderr?.setEncoding("utf8").on("data", (text: string) => {
    stderr = (stderr + text).slice(-KEPT_STDERR_CHARS);
  });
  const transport: Transport = {
    start: async () => void child.stdout?.on("data", receive),
    send: async (message) => void child.stdin?.write(serializeMessage(message)),
    close,
  };
  return { transport, fault: () => fault, close };
}
