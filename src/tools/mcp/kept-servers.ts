// A server holds state between calls, such as an open browser page, and by default every call waits for a person.
// So one that has been called outlives its turn. Nothing depends on that: any other worker starts it afresh.

import { LIMITS } from "../../domain/limits.js";
import type { McpServer } from "./server.js";

interface Entry {
  executionId: string;
  key: string;
  server: McpServer;
  timer: NodeJS.Timeout;
}

/** The servers of one worker's waiting executions. */
export class KeptServers {
  /** Oldest first. */
  private readonly entries = new Set<Entry>();

  async keep(executionId: string, key: string, server: McpServer): Promise<void> {
    const timer = setTimeout(() => void this.remove(entry).close(), LIMITS.mcp.keptMs).unref();
    const entry = { executionId, key, server, timer };
    this.entries.add(entry);
    const [oldest] = this.entries;
    if (oldest && this.entries.size > LIMITS.mcp.keptServers) await this.remove(oldest).close();
  }

  /** The caller then owns the server. */
  take(executionId: string, key: string): McpServer | undefined {
    const found = [...this.entries].find((entry) => entry.executionId === executionId && entry.key === key);
    return found && this.remove(found);
  }

  /** Ends the servers of one execution, or all. */
  async release(executionId?: string): Promise<void> {
    const ending = [...this.entries].filter((entry) => executionId === undefined || entry.executionId === executionId);
    await Promise.all(ending.map((entry) => this.remove(entry).close()));
  }

  private remove(entry: Entry): McpServer {
    this.entries.delete(entry);
    clearTimeout(entry.timer);
    return entry.server;
  }
}
