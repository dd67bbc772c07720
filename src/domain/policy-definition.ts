import { z } from "zod";
import { LIMITS } from "./limits.js";

const ruleText = z
  .string()
  .min(1)
  .max(LIMITS.policy.ruleChars)
  .describe(
    "A command prefix, or `exact:`, `read-only:`, `mcp:`, `extension:`, `fetch:`, `read:` or `write:` and a pattern.",
  );
const examples = z.array(z.string().min(1).max(4000)).max(LIMITS.policy.examples);

const terms = {
  approvers: z
    .int()
    .min(1)
    .max(LIMITS.policy.approvers)
    .optional()
    .describe("How many different people must approve. Default 1."),
  not_submitter: z.boolean().optional().describe("Bars whoever submitted the execution from approving."),
};

const details = {
  rule: ruleText,
  reason: z.string().min(1).max(LIMITS.policy.reasonChars).optional().describe("Shown with the verdict."),
  match: examples.optional().describe("Examples that the rule must match, checked when it loads."),
  not_match: examples.optional().describe("Examples that the rule must not match."),
};

// YAML reads `- mcp: files/read` as a mapping.
const spacedKind: z.core.$ZodErrorMap = (issue) => {
  const kind =
    issue.code === "unrecognized_keys" &&
    issue.keys.find((key) => /^(exact|read-only|mcp|extension|fetch|read|write)$/.test(key));
  return kind ? `Write the rule as one text, with no space after the colon: "${kind}:…"` : undefined;
};
const detailedRule = z.strictObject(details, { error: spacedKind });
const askRule = z.strictObject({ ...details, ...terms }, { error: spacedKind });

const ruleList = <Detailed extends z.ZodType>(detailed: Detailed) =>
  z.array(z.union([ruleText, detailed])).max(LIMITS.policy.rules);

/** The policy of an agent. */
export const policyDefinitionSchema = z.strictObject({
  preset: z
    .enum(["read-only", "sandbox"])
    .optional()
    .describe("`read-only` allows commands that only read. `sandbox` allows all inside the sandbox but publishing."),
  allow: ruleList(detailedRule).optional().describe("Calls that run without asking."),
  ask: ruleList(askRule).optional().describe("Calls that wait for a person. Beats `allow`."),
  deny: ruleList(detailedRule).optional().describe("Calls that never run. Beats `ask` and `allow`."),
  default: z.enum(["ask", "allow", "deny"]).optional().describe("For any other shell command. Default `ask`."),
  accept_drift: z.boolean().optional().describe("Run approved calls even if the workspace changed meanwhile."),
  ...terms,
  approval_ttl_seconds: z
    .number()
    .positive()
    .max(LIMITS.policy.approvalTtlSeconds)
    .optional()
    .describe("An approval that nobody decides in this time expires, which counts as a rejection."),
});

/** The policy that binds every agent. */
export const operatorPolicySchema = policyDefinitionSchema.extend({
  $schema: z.string().max(2000).optional(),
  require_sandbox: z.boolean().optional().describe("No command runs outside the sandbox."),
  repeatable: z
    .array(ruleText)
    .max(1000)
    .optional()
    .describe("`mcp:` rules for tools that are safe to call again when an outcome is unknown."),
});

export type PolicyDefinition = z.infer<typeof operatorPolicySchema>;
export type RuleDefinition = string | z.infer<typeof askRule>;
