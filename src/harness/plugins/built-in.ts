import { CURSOR_SDK } from "../cursor-sdk.js";
import type { HarnessDeclaration } from "./declaration.js";

// Each import is dynamic, so that a worker loads only the engines that its sessions use.
export const BUILT_IN_HARNESSES: readonly HarnessDeclaration[] = [
  {
    id: "deep-agent",
    activity: "ExecuteDeepAgent",
    threadId: "session",
    models: ["anthropic:*", "openai:*"],
    create: async () => (await import("../deep-agent/index.js")).createDeepAgentAdapter(),
  },
  {
    id: "cursor",
    activity: "ExecuteCursor",
    threadId: "engine",
    models: ["cursor:*"],
    needs: CURSOR_SDK,
    create: async () => (await import("../cursor/index.js")).createCursorAdapter(),
  },
  {
    id: "acp",
    activity: "ExecuteAcp",
    threadId: "engine",
    create: async () => (await import("../acp/index.js")).createAcpAdapter(),
  },
];
