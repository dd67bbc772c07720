import type { Transport } from "@modelcontextprotocol/client";
import { LIMITS } from "../../domain/limits.js";
import { formatBytes } from "../../domain/text.js";

export const OVERSIZE = `it sent a message of over ${formatBytes(LIMITS.mcp.messageBytes)}`;

/** A transport that can say why it stopped working. */
export interface Link {
  transport: Transport;
  /** A clause such as "it exited with code 1". Undefined while all is well. */
  fault(): string | undefined;
  /** Resolves when nothing of the connection is left. Never rejects. */
  close(): Promise<void>;
}
