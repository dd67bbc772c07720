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
];
