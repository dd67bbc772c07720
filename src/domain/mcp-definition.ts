import { z } from "zod";

export const mcpServerDefinitionSchema = z.union([
  z.strictObject({
    command: z.string().min(1),
    args: z.array(z.string()).optional(),
    env: z.record(z.string(), z.string()).optional(),
  }),
  z.strictObject({ url: z.url(), headers: z.record(z.string(), z.string()).optional() }),
]);

export type McpServerDefinition = z.infer<typeof mcpServerDefinitionSchema>;
