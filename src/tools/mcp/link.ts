import type { Transport } from "@modelcontextprotocol/client";

export const MAX_MESSAGE_BYTES = 16 * 1024 * 1024;
export const OVERSIZE = "it sent a message of over 16 MiB";

/** A transport that can say why it stopped working. */
export interface Link {
  transport: Transport;
  /** A clause such as "it exited with code 1". Undefined while all is well. */
  fault(): string | undefined;
  /** Resolves when nothing of the connection is left. Never rejects. */
  close(): Promise<void>;
}
