// What we use of @cursor/sdk, which is proprietary, needs Node 22, and so is not installed with Holdfast.
// A test compiles the real package against these types.
import type { JsonObject } from "../../domain/json.js";
import type { TokenCounts } from "../../models/prices.js";

type ErrorClass = { [Symbol.hasInstance]: (value: unknown) => boolean };

/** `Files` and `Store` are the SDK's own objects, which we only hand back to it. */
export interface CursorSdk<Files = unknown, Store = unknown> {
  Agent: {
    create: (options: AgentOptions<Files, Store>) => Promise<Agent>;
    resume: (id: string, options: AgentOptions<Files, Store>) => Promise<Agent>;
  };
  emptyFs: () => Files;
  JsonlLocalAgentStore: new (directory: string) => Store;
  CursorSdkError: abstract new (...args: never) => Error & { isRetryable: boolean; retryAfterMs?: number };
  AgentNotFoundError: ErrorClass;
  AuthenticationError: ErrorClass;
  NetworkError: ErrorClass;
}

export interface AgentOptions<Files = unknown, Store = unknown> {
  apiKey?: string;
  model?: { id: string };
  tools: string[];
  disallowedTools: string[];
  local: {
    fs: Files;
    store: Store;
    cwd: string;
    settingSources: [];
    customTools: Record<string, CustomTool>;
    onConnectionStateChange: () => void;
  };
}

export interface CustomTool {
  description: string;
  inputSchema: JsonObject;
  execute: (
    args: JsonObject,
    context: { toolCallId?: string },
  ) => Promise<{
    isError?: boolean;
    content: ({ type: "text"; text: string } | { type: "image"; mimeType: string; data: string })[];
  }>;
}

export interface Agent {
  agentId: string;
  [Symbol.asyncDispose]: () => Promise<void>;
  send: (
    message: { text: string; images: { mimeType: string; data: string }[] },
    options: { onDelta: (delta: { update: Tagged }) => Promise<void>; local: { force: boolean } },
  ) => Promise<Run>;
  getUsage: () => Promise<{ cost?: { chargedCents?: number } }>;
}

interface Run {
  status: string;
  stream: () => AsyncIterable<Tagged>;
  wait: () => Promise<{ status: "finished" | "error" | "cancelled"; error?: RunError }>;
  cancel: () => Promise<void>;
}

export interface RunError {
  message: string;
  code?: string;
}

/** A message of a run, an update or a tool call. There are many kinds, and `is` picks out those that we read. */
export interface Tagged {
  type: string;
}

export type Known =
  | { type: "system"; tools?: string[] }
  | { type: "tool_call"; name: string }
  | { type: "text-delta"; text: string }
  | { type: "model-call-completed"; usage: TokenCounts }
  | { type: "shell-output-delta" }
  | { type: "step-started" }
  | { type: "tool-call-completed"; toolCall: Tagged }
  | { type: "updateTodos"; args: { todos: Todo[] } };

export const is = <Type extends Known["type"]>(value: Tagged, type: Type): value is Extract<Known, { type: Type }> =>
  value.type === type;

interface Todo {
  content: string;
  status: "pending" | "inProgress" | "completed" | "cancelled";
}
