import { existsSync } from "node:fs";
import { ReadBuffer, serializeMessage, type Transport } from "@modelcontextprotocol/client";
import { HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { startTied } from "../../shell/tied-process.js";
import { type Link, OVERSIZE } from "./link.js";
import type { ServerLaunch } from "./variables.js";

const GRACE_MS = 500;

/** The SDK's own transport would leave a busy server, and any child of `npx`, behind. */
export function stdioLinkOf({ argv, cwd, env }: ServerLaunch): Link {
  if (!existsSync(cwd)) throw new HoldfastError("invalid_agent", `its directory ${cwd} does not exist`);
  const child = startTied(argv, { cwd, env, mayLinger: true });
  const close = () => child.end(GRACE_MS, GRACE_MS);
  let fault: string | undefined;
  void child.ended.then((cause) => {
    fault ??= `it ${cause}`;
    transport.onclose?.();
  });

  const incoming = new ReadBuffer({ maxBufferSize: LIMITS.mcp.messageBytes });
  const receive = (chunk: Buffer) => {
    try {
      incoming.append(chunk);
    } catch {
      fault ??= OVERSIZE;
      child.kill();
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

  const transport: Transport = {
    start: async () => void child.stdout.on("data", receive),
    send: async (message) => void child.stdin.write(serializeMessage(message)),
    close,
  };
  return { transport, fault: () => fault, close };
}
