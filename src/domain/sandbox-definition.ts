import { z } from "zod";

export const sandboxDefinitionSchema = z.strictObject({
  network: z.boolean().optional().describe("Whether sandboxed commands may use the network."),
});

export type SandboxDefinition = z.infer<typeof sandboxDefinitionSchema>;
