// What a worker and an extension's process say to each other, as lines of JSON.
import type { JsonObject } from "../../domain/json.js";

/** The process writes here, which leaves its standard output to the extension. It reads its standard input. */
export const CHANNEL_FD = 4;

export type Task =
  | { kind: "call"; tool: string; input: JsonObject }
  | { kind: "test"; files: string[] }
  | { kind: "health"; tools: string[]; panels: string[] };

/** The first line that the process reads. */
export type Job = Task & { config: JsonObject; packageDir: string; scratchDir: string; entry: string | null };

export type WorkspaceRequest =
  { method: "read" | "list"; path: string } | { method: "write"; path: string; text: string };

export type Reply = { id: number; value?: unknown; error?: string };

export type Result = { failed: boolean; text: string };

/** The extension can forge these, so the worker trusts none. */
export type Message = { kind: "request"; id: number; request: WorkspaceRequest } | ({ kind: "result" } & Result);
