import { z } from "zod";

export const acpDefinitionSchema = z.strictObject({
  agent: z.string().min(1).max(64).describe("A shipped profile, or an agent that the operator has listed."),
});

export type AcpDefinition = z.infer<typeof acpDefinitionSchema>;
