import { z } from "zod";

const rules = z.array(z.string().min(1).max(1000)).max(1000);

export const policyDefinitionSchema = z.strictObject({
  allow: rules.optional(),
  ask: rules.optional(),
  deny: rules.optional(),
  default: z.enum(["ask", "allow", "deny"]).optional(),
  accept_drift: z.boolean().optional(),
});

export type PolicyDefinition = z.infer<typeof policyDefinitionSchema>;
