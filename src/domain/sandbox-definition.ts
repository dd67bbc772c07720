import { z } from "zod";
import { LIMITS } from "./limits.js";

const path = z
  .string()
  .min(1)
  .max(LIMITS.sandbox.pathChars)
  .refine((text) => !text.includes("\0"), "A path cannot hold a NUL character");

export const sandboxDefinitionSchema = z.strictObject({
  network: z.boolean().optional().describe("Whether sandboxed commands may use the network."),
  hidden: z
    .array(path)
    .max(LIMITS.sandbox.paths)
    .optional()
    .describe("More files and directories to hide: absolute, under `~/`, or relative to the workspace."),
  read_only: z
    .array(path)
    .max(LIMITS.sandbox.paths)
    .optional()
    .describe("More workspace paths that commands cannot change."),
});

export type SandboxDefinition = z.infer<typeof sandboxDefinitionSchema>;
